#include "data/rows/piece.h"

#include <stdlib.h>
#include <string.h>

void piece_clear(file_piece *piece) {
    for (int64_t i = 0; i < piece_row_count(piece); i++)
        json_decref(piece_row_at(piece, i)->value);
    *piece = (file_piece){.text = piece->text, .rows = piece->rows};
    buffer_reuse(&piece->text, 16 * (int64_t)PIECE_BYTES);
    buffer_reuse(&piece->rows, 16 * (int64_t)PIECE_BYTES);
}

void piece_free(file_piece *piece) {
    piece_clear(piece);
    free(piece->text.data);
    free(piece->rows.data);
}

static orthic_status add_text_row(file_piece *piece, piece_row row, const char *text,
                                  orthic_error *error) {
    row.start = piece->text.count;
    TRY(buffer_append(&piece->text, text, row.count, error));
    return buffer_append(&piece->rows, &row, sizeof row, error);
}

orthic_status piece_add_json(file_piece *piece, int64_t number, const char *text, int64_t count,
                             orthic_error *error) {
    return add_text_row(piece, (piece_row){.number = number, .count = count}, text, error);
}

orthic_status piece_add_bad_row(file_piece *piece, int64_t number, const char *cause,
                                orthic_error *error) {
    return add_text_row(
        piece, (piece_row){.number = number, .count = (int64_t)strlen(cause), .is_bad = true},
        cause, error);
}

orthic_status piece_add_object(file_piece *piece, int64_t number, json_t *object,
                               orthic_error *error) {
    const piece_row row = {.number = number, .value = object};
    const orthic_status status =
        object ? buffer_append(&piece->rows, &row, sizeof row, error)
               : FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", piece->path);
    if (status != ORTHIC_OK)
        json_decref(object);
    return status;
}
