/* One record of CSV at a time, parsed by libcsv. */
#pragma once

#include <csv.h>

#include "data/rows/source.h"

enum { MAX_COLUMNS = 1 << 16 };

typedef struct {
    char delimiter;
    bool trims_spaces; /* around cells */
} csv_dialect;

typedef enum { RECORD_WHOLE, RECORD_UNFINISHED, RECORD_MISQUOTED } record_state;

/* Start from {0}. */
typedef struct {
    struct csv_parser parser;
    record_state state;
    int64_t length;      /* its bytes in the source; for a misquoted one, those of its first line */
    int64_t cells, used; /* all, and those up to the last that is not empty */
    byte_buffer text, ends; /* of the first MAX_COLUMNS cells; a zero follows each */
    bool has_ended, lacks_memory;
} csv_record;

void csv_record_free(csv_record *record);

/* Parses the record at `offset` in the window, and takes nothing. One that goes on to another line
 * with over `most` cells is misquoted. */
orthic_status csv_record_parse(csv_record *record, csv_dialect dialect, const text_source *source,
                               int64_t offset, int64_t most, orthic_error *error);

const char *csv_cell(const csv_record *record, int64_t index, int64_t *count);
