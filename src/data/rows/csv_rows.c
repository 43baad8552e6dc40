#include "data/rows/csv_rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/number_text.h"
#include "base/sizes.h"
#include "data/rows/fields.h"

enum { MAX_TITLE_RECORDS = 20 };

void csv_reader_free(csv_reader *reader) {
    csv_record_free(&reader->record);
    free(reader->header.data);
}

/* Spaces around a name do not count. */
static bool is_name(const char *cell, const char *name) {
    cell += strspn(cell, " ");
    return strncmp(cell, name, strlen(name)) == 0 &&
           !cell[strlen(name) + strspn(cell + strlen(name), " ")];
}

/* The first column from `first` on that is called `field`, or -1. */
static int64_t find_column(const csv_record *record, const char *field, int64_t first) {
    for (int64_t i = first, count; field && i < min_i64(record->used, MAX_COLUMNS); i++)
        if (is_name(csv_cell(record, i, &count), field))
            return i;
    return -1;
}

static bool is_better_header(const csv_reader *best, int64_t offset, int64_t column) {
    if ((column >= 0) != (best->column >= 0))
        return column >= 0;
    if (column >= 0 && offset != best->header_offset)
        return offset < best->header_offset;
    return best->record.used > best->named;
}

static orthic_status try_delimiter(csv_reader *r, char delimiter, const text_source *source,
                                   const char *field, orthic_error *error) {
    csv_record *record = &r->record;
    for (int64_t offset = 0, tried = 0, above = 0; tried <= MAX_TITLE_RECORDS;
         offset += record->length) {
        csv_dialect dialect = {.delimiter = delimiter};
        TRY(csv_record_parse(record, dialect, source, offset, MAX_COLUMNS, error));
        int64_t count;
        /* A header such as `id, text` shows that the spaces belong to the delimiter. */
        dialect.trims_spaces = record->used > 1 && *csv_cell(record, 1, &count) == ' ';
        if (dialect.trims_spaces)
            TRY(csv_record_parse(record, dialect, source, offset, MAX_COLUMNS, error));
        if (record->state == RECORD_UNFINISHED)
            break;
        tried += record->used > 0 || record->state == RECORD_MISQUOTED;
        int64_t column = find_column(record, field, 0);
        if (column >= 0 && record->used <= above)
            column = -1, r->has_field_below = true;
        above = record->used > 0 ? max_i64(above, record->used) : 0;
        if (record->state != RECORD_WHOLE || record->cells > MAX_COLUMNS ||
            !is_better_header(r, offset, column))
            continue;
        r->dialect = dialect, r->header_offset = offset, r->column = column;
        r->columns = record->cells, r->named = record->used, r->header.count = 0;
        TRY(buffer_append(&r->header, record->text.data, record->text.count, error));
    }
    return ORTHIC_OK;
}

orthic_status csv_find_header(csv_reader *r, const text_source *source, const char *field,
                              bool prefers_tabs, orthic_error *error) {
    r->header_offset = r->columns = r->named = r->header.count = r->doubtful_line = 0;
    r->column = -1, r->has_field_below = false;
    for (const char *delimiter = prefers_tabs ? "\t,;|" : ",;\t|"; *delimiter; delimiter++)
        TRY(try_delimiter(r, *delimiter, source, field, error));
    return ORTHIC_OK;
}

void csv_list_columns(const csv_reader *r, orthic_error *message) {
    const char *name = r->header.data;
    for (int64_t i = 0; i < r->named; i++, name += strlen(name) + 1)
        list_field(message, i, name);
}

orthic_status csv_take_header(csv_reader *r, text_source *source, const char *field,
                              orthic_error *error) {
    if (r->column < 0) {
        refuse_column(source->input.path, field, error);
        csv_list_columns(r, error);
        return error_suffix(error, ORTHIC_BAD_DATA, "%s",
                            r->has_field_below ? "; if that is a title, remove it" : "");
    }
    source_take(source, r->header_offset);
    TRY(csv_record_parse(&r->record, r->dialect, source, 0, MAX_COLUMNS, error));
    if (find_column(&r->record, field, r->column + 1) >= 0)
        return FAIL(error, ORTHIC_BAD_DATA, "%s has two columns called '%.200s'; rename one",
                    source->input.path, field);
    source_take(source, r->record.length);
    return ORTHIC_OK;
}

/* Where files were joined. In a single column it could be a row, and is taken for one. */
static bool repeats_header(const csv_reader *r) {
    const byte_buffer *cells = &r->record.text;
    const int64_t mark = strncmp(cells->data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return r->named > 1 && cells->count - mark == r->header.count &&
           memcmp(cells->data + mark, r->header.data, (size_t)r->header.count) == 0;
}

static orthic_status add_record(const csv_reader *r, int64_t line, const char *field,
                                file_piece *piece, orthic_error *error) {
    const csv_record *record = &r->record;
    if (record->state == RECORD_MISQUOTED)
        return piece_add_bad_row(
            piece, line, "a quoted cell is not closed, or has a quote that is not doubled", error);
    const bool is_blank =
        record->used == 0 || (record->cells == 1 && r->named > 1 && is_name(record->text.data, ""));
    if (is_blank || repeats_header(r))
        return ORTHIC_OK;
    if (record->cells < r->named || record->used > r->columns) {
        char cause[200];
        snprintf(cause, sizeof cause,
                 "it has %" PRId64 " cell%s and the header %" PRId64
                 "; a cell that holds a line break or a %s needs quotes",
                 record->cells, plural(record->cells), r->columns,
                 r->dialect.delimiter == '\t' ? "tab"
                                              : (char[]){'\'', r->dialect.delimiter, '\'', '\0'});
        return piece_add_bad_row(piece, line, cause, error);
    }
    int64_t count;
    const char *cell = csv_cell(record, r->column, &count);
    return piece_add_member(piece, line, field, json_stringn_nocheck(cell, (size_t)count), error);
}

/* Many TSV files quote nothing. There two stray quotes pair up, and would join the rows between. */
static bool could_be_several_rows(const csv_reader *r, const char *text) {
    const int64_t length = r->record.length;
    if (r->dialect.delimiter != '\t' || r->columns < 2 || !memchr(text, '\n', (size_t)length - 1))
        return false;
    for (int64_t i = 0, cells = 1; i < length; i++) {
        cells += text[i] == '\t';
        if (text[i] != '\n' && i < length - 1)
            continue;
        if (cells != r->columns)
            return false;
        cells = 1;
    }
    return true;
}

orthic_status csv_take_rows(csv_reader *r, text_source *source, const char *field,
                            file_piece *piece, orthic_error *error) {
    for (;;) {
        TRY(csv_record_parse(&r->record, r->dialect, source, 0, r->columns, error));
        if (r->record.state == RECORD_UNFINISHED)
            return ORTHIC_OK;
        if (!r->doubtful_line && could_be_several_rows(r, source_rest(source)))
            r->doubtful_line = source->line;
        TRY(add_record(r, source->line, field, piece, error));
        source_take(source, r->record.length);
    }
}
