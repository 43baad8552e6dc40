/* A piece of a file that a thread can work on alone: some whole rows, or a part of one text. */
#pragma once

#include "files/document.h"

enum {
    PIECE_BYTES = 256 << 10, /* about; a long row makes a longer piece */
    MAX_ROW_BYTES = 1 << 30,
    MAX_EXPANDED_ROW_BYTES = 64 << 20, /* in a compressed file or in Parquet */
};

typedef struct {
    int64_t number;       /* of its first line; in Parquet, of the row. Both count from 1 */
    json_t *value;        /* owned; NULL if the row is still text */
    int64_t start, count; /* that text, in the piece's: JSON, or the cause if it `is_bad` */
    bool is_bad;
} piece_row;

/* Start from {0}. */
typedef struct {
    const char *path;
    const char *unit; /* what the rows' numbers count; NULL for a part of a text */
    byte_buffer text, rows;
    bool has_structs;   /* as in Parquet, where a member that a row lacks is there as null */
    int64_t bytes;      /* of the file's content that it stands for */
    bool opens, closes; /* its file */
} file_piece;

/* Empties it for its next use. */
void piece_clear(file_piece *piece);
void piece_free(file_piece *piece);

orthic_status piece_add_json(file_piece *piece, int64_t number, const char *text, int64_t count,
                             orthic_error *error);
/* Takes over the reference. NULL counts as a failed allocation. */
orthic_status piece_add_object(file_piece *piece, int64_t number, json_t *object,
                               orthic_error *error);
orthic_status piece_add_bad_row(file_piece *piece, int64_t number, const char *cause,
                                orthic_error *error);

static inline int64_t piece_row_count(const file_piece *piece) {
    return piece->rows.count / (int64_t)sizeof(piece_row);
}

static inline const piece_row *piece_row_at(const file_piece *piece, int64_t index) {
    return (const piece_row *)piece->rows.data + index;
}
