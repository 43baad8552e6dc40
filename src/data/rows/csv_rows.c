#include "data/rows/csv_rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/number_text.h"
#include "base/sizes.h"
#include "data/rows/table_columns.h"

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
    for (int64_t i = first, count; i < min_i64(record->used, MAX_COLUMNS); i++)
        if (is_name(csv_cell(record, i, &count), field))
            return i;
    return -1;
}

static int64_t find_key_column(const csv_record *record, const field_list *fields) {
    int64_t column = -1;
    for (int i = 0; column < 0 && i < fields->key_count; i++)
        column = find_column(record, fields->names[i], 0);
    return column;
}

static bool is_better_header(const csv_reader *best, int64_t offset, int64_t column) {
    if ((column >= 0) != (best->column >= 0))
        return column >= 0;
    if (column >= 0 && offset != best->header_offset)
        return offset < best->header_offset;
    return best->record.used > best->named;
}

static orthic_status try_delimiter(csv_reader *r, char delimiter, const text_source *source,
                                   const field_list *fields, orthic_error *error) {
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
        int64_t column = find_key_column(record, fields);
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

orthic_status csv_find_header(csv_reader *r, const text_source *source, const field_list *fields,
                              bool prefers_tabs, orthic_error *error) {
    r->header_offset = r->columns = r->named = r->header.count = r->doubtful_line = 0;
    r->column = -1, r->has_field_below = false;
    for (const char *delimiter = prefers_tabs ? "\t,;|" : ",;\t|"; *delimiter; delimiter++)
        TRY(try_delimiter(r, *delimiter, source, fields, error));
    return ORTHIC_OK;
}

void csv_list_columns(const csv_reader *r, orthic_error *message) {
    const char *name = r->header.data;
    for (int64_t i = 0; i < r->named; i++, name += strlen(name) + 1)
        list_field(message, i, name);
}

/* A cell has no parts, so a path counts only as a column's whole name. */
static orthic_status check_columns(const csv_reader *r, const char *path, const field_list *fields,
                                   orthic_error *error) {
    json_t *columns = json_object();
    int failures = !columns;
    const char *name = r->header.data;
    for (int64_t i = 0; i < r->named; i++, name += strlen(name) + 1) {
        const char *key = name;
        for (int j = 0; j < fields->count; j++)
            if (is_name(name, fields->names[j]))
                key = fields->names[j];
        failures |= json_object_set_new_nocheck(columns, key, json_true());
    }
    const char *hint = r->has_field_below && r->column < 0 ? "; if that is a title, remove it" : "";
    orthic_status status = failures ? FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", path)
                                    : table_check_columns(path, fields, columns, hint, error);
    for (int i = 0; status == ORTHIC_OK && i < fields->key_count; i++)
        if (needs_all_keys(fields) && !json_object_get(columns, fields->names[i]))
            status = FAIL(error, ORTHIC_BAD_DATA,
                          "%s has no column '%.200s', and no path leads into a cell of CSV", path,
                          fields->names[i]);
    json_decref(columns);
    return status;
}

orthic_status csv_take_header(csv_reader *r, text_source *source, const field_list *fields,
                              orthic_error *error) {
    TRY(check_columns(r, source->input.path, fields, error));
    source_take(source, r->header_offset);
    TRY(csv_record_parse(&r->record, r->dialect, source, 0, MAX_COLUMNS, error));
    for (int i = 0; i < fields->count; i++) {
        r->places[i] = find_column(&r->record, fields->names[i], 0);
        if (find_column(&r->record, fields->names[i], r->places[i] + 1) >= 0)
            return FAIL(error, ORTHIC_BAD_DATA, "%s has two columns called '%.200s'; rename one",
                        source->input.path, fields->names[i]);
    }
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

/* NULL without memory. */
static json_t *fields_of_record(const csv_reader *r, const field_list *fields) {
    json_t *row = json_object();
    for (int i = 0; row && i < fields->count; i++) {
        if (r->places[i] < 0)
            continue;
        int64_t count;
        const char *cell = csv_cell(&r->record, r->places[i], &count);
        if (json_object_set_new_nocheck(row, fields->names[i],
                                        json_stringn_nocheck(cell, (size_t)count)))
            json_decref(row), row = NULL;
    }
    return row;
}

/* Each cell under its column's name. A name that is taken gets the column's number, from 1. */
static json_t *whole_record(const csv_reader *r) {
    json_t *row = json_object();
    const char *name = r->header.data;
    for (int64_t i = 0; row && i < max_i64(r->named, r->record.used);
         name = ++i < r->named ? name + strlen(name) + 1 : "") {
        char key[4096];
        int64_t count, length = snprintf(key, sizeof key, "%.4000s", name + strspn(name, " "));
        while (length > 0 && key[length - 1] == ' ')
            key[--length] = '\0';
        if (json_object_get(row, key))
            snprintf(key + length, sizeof key - (size_t)length, " (column %" PRId64 ")", i + 1);
        const char *cell = csv_cell(&r->record, i, &count);
        if (json_object_set_new_nocheck(row, key, json_stringn_nocheck(cell, (size_t)count)))
            json_decref(row), row = NULL;
    }
    return row;
}

static orthic_status add_record(const csv_reader *r, int64_t line, const field_list *fields,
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
    return piece_add_object(
        piece, line, fields->keeps_all ? whole_record(r) : fields_of_record(r, fields), error);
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

orthic_status csv_take_rows(csv_reader *r, text_source *source, const field_list *fields,
                            file_piece *piece, orthic_error *error) {
    for (;;) {
        TRY(csv_record_parse(&r->record, r->dialect, source, 0, r->columns, error));
        if (r->record.state == RECORD_UNFINISHED)
            return ORTHIC_OK;
        if (!r->doubtful_line && could_be_several_rows(r, source_rest(source)))
            r->doubtful_line = source->line;
        TRY(add_record(r, source->line, fields, piece, error));
        source_take(source, r->record.length);
    }
}
