/* A row as one line of JSON, with its answer under "output". */
#pragma once

#include "files/document.h"

/* Appends the line up to the answer. `source` is the row's own text, whose numbers are then kept as
 * they are written, or NULL. A row that is a string goes under "prompt", and an "output" that it
 * has moves to "original_output". */
orthic_status echo_row(json_t *row, const char *source, int64_t count, byte_buffer *line,
                       orthic_error *error);

/* Appends the rest. `answer` is UTF-8. */
orthic_status echo_answer(const char *answer, size_t bytes, byte_buffer *line, orthic_error *error);

/* Whether JSON can hold a value of Parquet: it has no date or the like, and no binary data. */
bool echo_can_write(const json_t *value);
