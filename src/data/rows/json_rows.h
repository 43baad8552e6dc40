/* Rows of JSON: one a line, or objects over any lines, in arrays or not. */
#pragma once

#include "data/rows/source.h"

typedef struct {
    bool is_lines, in_array;
} json_reader;

/* Whether the window starts like an object with a key, or like an array of such. */
bool json_resembles_rows(const text_source *source);

/* Whether it looks like other JSON: a list of strings or of lists, or mostly a value a line. */
bool json_resembles_values(const text_source *source);

/* Finds the layout from the start of the window. */
json_reader json_reader_start(const text_source *source);

/* Parses the first row without taking it: a new reference, or NULL if there is none or it is
 * broken. `is_alone` tells that it is all of the file. */
orthic_status json_peek_row(json_reader reader, text_source *source, json_t **row, bool *is_alone,
                            orthic_error *error);

/* Moves the text of the window's whole rows into the piece. */
orthic_status json_take_rows(json_reader *reader, text_source *source, file_piece *piece,
                             orthic_error *error);

/* Also takes what Python writes: NaN and the infinities are null, and half a surrogate pair is
 * U+FFFD. A broken row is ORTHIC_BAD_DATA. On success the caller owns a reference. */
orthic_status json_parse_row(const char *text, int64_t count, json_t **row, orthic_error *error);

/* The same, for values that are written out again: integers stay integers, and one beyond 64 bits
 * becomes the string of its digits. */
orthic_status json_parse_exactly(const char *text, int64_t count, json_t **row,
                                 orthic_error *error);
