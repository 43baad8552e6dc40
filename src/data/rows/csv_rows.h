/* Rows of CSV or TSV, as spreadsheets and programs save them. */
#pragma once

#include "data/rows/csv_record.h"
#include "data/rows/fields.h"

/* Start from {0}. It serves one file after another. */
typedef struct {
    csv_record record;
    csv_dialect dialect;
    int64_t header_offset;      /* in the window; a title may stand before it */
    int64_t columns, named;     /* all of the header's cells, and those up to its last name */
    int64_t column;             /* of a key field, or -1 */
    int64_t places[MAX_FIELDS]; /* once the header is taken: the column of each field, or -1 */
    bool has_field_below;  /* in a record that is no header, since one as wide stands above it */
    int64_t doubtful_line; /* of the first record of TSV whose lines could each be a row, or 0 */
    byte_buffer header;    /* its cells */
} csv_reader;

void csv_reader_free(csv_reader *reader);

/* Finds the delimiter and the header: the first record near the start that has a key field and
 * is wider than those just above it, or else the first of the widest. Takes nothing. */
orthic_status csv_find_header(csv_reader *reader, const text_source *source,
                              const field_list *fields, bool prefers_tabs, orthic_error *error);

/* Appends the header's names to a message, each after a space. */
void csv_list_columns(const csv_reader *reader, orthic_error *message);

/* After finding it: takes the header and all before it, and refuses one without the fields. */
orthic_status csv_take_header(csv_reader *reader, text_source *source, const field_list *fields,
                              orthic_error *error);

/* Moves the window's whole rows into the piece, with only those fields. */
orthic_status csv_take_rows(csv_reader *reader, text_source *source, const field_list *fields,
                            file_piece *piece, orthic_error *error);
