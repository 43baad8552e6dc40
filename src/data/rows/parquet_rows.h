/* Rows of Parquet, streamed by DuckDB. */
#pragma once

#include "data/rows/duckdb_api.h"
#include "data/rows/fields.h"
#include "data/rows/source.h"

/* Start from {0}. It serves one file after another. */
typedef struct {
    duckdb_api api;
    duckdb_object *database, *connection, *statement, *chunk;
    duckdb_result result;
    FILE *copy;      /* of a pipe or a compressed file, since Parquet is read from its end */
    json_t *columns; /* from the name of each to its place, from 1 */
    uint64_t next_in_chunk;
    int64_t rows, bytes, file_bytes;
} parquet_reader;

void parquet_reader_free(parquet_reader *reader);

/* The source has read only its first block. Just the columns that hold the fields are read. */
orthic_status parquet_start(parquet_reader *reader, text_source *source, const field_list *fields,
                            orthic_error *error);

/* Sets the piece's `closes` after the last row. */
orthic_status parquet_take_rows(parquet_reader *reader, file_piece *piece, orthic_error *error);
