/* The one reader of data. It finds out what a file or a pipe holds, and hands that out in pieces.
 */
#pragma once

#include <string.h>

#include "data/rows/csv_rows.h"
#include "data/rows/json_rows.h"
#include "data/rows/parquet_rows.h"
#include "data/rows/text_pieces.h"

/* How files become documents, and those tokens. */
typedef struct {
    const text_tokenizer *tokenizer; /* NULL takes the bytes */
    const char *text_field;
    bool raw_bytes;   /* nothing is decompressed or cleaned, and nothing has rows */
    bool names_field; /* the user gave text_field; otherwise CSV is plain text */
    bool skip_bad_rows;
    bool keeps_words;         /* as in a text_cutter */
    bool follows_release_0_1; /* for a run that must keep the tokens that it began with */
    const field_list *conversation_fields; /* if rows are read for these, and not for text_field */
} text_rules;

/* From the options of a public function. */
static inline text_rules named_field_rules(const char *text_field, bool reads_columns,
                                           bool skip_bad_rows) {
    return (text_rules){.text_field = text_field,
                        .names_field = reads_columns || strcmp(text_field, "text") != 0,
                        .skip_bad_rows = skip_bad_rows};
}

typedef enum {
    FILE_TEXT,
    FILE_JSON,
    FILE_CSV,
    FILE_PARQUET,
    FILE_SHARD,
    FILE_BINARY,
    FILE_METADATA, /* JSON without rows */
    FILE_KIND_COUNT
} file_kind;

static inline bool has_rows(file_kind kind) { return kind >= FILE_JSON && kind <= FILE_PARQUET; }

/* Start from one with only its rules set. It reads one file after another. */
typedef struct {
    const text_rules *rules;
    file_kind kind;
    orthic_error remark; /* what the user should know about this file, once it is read */
    field_list fields;
    bool has_begun;
    bool has_looked_for_form; /* in any file */
    text_source source;
    text_cutter cutter;
    json_reader json;
    csv_reader csv;
    parquet_reader parquet;
} row_reader;

/* Sets `kind`, also after a failure as far as the name tells it. `is_named` by the user, and not
 * found in a folder. */
orthic_status reader_open(row_reader *reader, const char *path, bool is_named, orthic_error *error);
void reader_free(row_reader *reader);

/* For text and rows. Reuses the piece's memory. The last piece of a file has `closes`. */
orthic_status reader_next(row_reader *reader, file_piece *piece, orthic_error *error);

/* Any thread may call it. A bad row is ORTHIC_BAD_DATA. On success the caller owns a reference.
 * `is_exact` as in json_parse_exactly. */
orthic_status piece_parse_row(const file_piece *piece, int64_t index, bool is_exact, json_t **row,
                              orthic_error *error);
