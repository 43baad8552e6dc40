/* A window on a file's text, from which the readers of each format take what is whole. */
#pragma once

#include "data/rows/piece.h"
#include "files/input.h"
#include "files/text.h"

/* Start from {0}. It serves one file after another. */
typedef struct {
    input_stream input;
    bool is_raw; /* nothing is cleaned */
    text_form form;
    byte_buffer raw, text;
    int64_t taken; /* bytes of `text` */
    int64_t line;  /* of the first byte that is not taken, from 1 */
} text_source;

/* Reads the first block into `raw`, to be looked at before source_clean. */
orthic_status source_open(text_source *source, const char *path, bool decompress, bool is_raw,
                          orthic_error *error);
/* Moves `raw` into the window. */
orthic_status source_clean(text_source *source, orthic_error *error);
/* Takes each CR for a line end if the first line ends with one, even if LF occurs later. */
void source_follow_first_line_end(text_source *source);
void source_free(text_source *source);

/* Reads on. What was not taken at least doubles, so a reader may scan it anew each time. `what`
 * names it if it is too long, as in "a row". */
orthic_status source_fill(text_source *source, const char *what, orthic_error *error);

/* A zero follows the rest. */
static inline const char *source_rest(const text_source *s) { return s->text.data + s->taken; }
static inline int64_t source_left(const text_source *s) { return s->text.count - s->taken; }
void source_take(text_source *source, int64_t count);

/* The length of the line at `offset` in the rest, with its end; 0 if there is no whole one. */
int64_t source_line_length(const text_source *source, int64_t offset);
