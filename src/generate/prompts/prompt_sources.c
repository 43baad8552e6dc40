#include "generate/prompts/prompt_sources.h"

#include <inttypes.h>

#include "data/piece_stream.h"
#include "data/selection.h"
#include "generate/prompts/row_echo.h"
#include "report/data_report.h"
#include "report/events.h"

typedef struct {
    prompt_set *set;
    const char *path, *unit; /* for messages; the first is NULL for rows in memory */
    read_counts counts;      /* of the file at hand */
    orthic_error first_bad_row;
    bool has_dropped_column;
} reading;

static bool has_ended(const reading *r) { return *r->set->too_long.message; }

/* `status` is that of parsing the row, whose reference it takes over. */
static orthic_status take_row(reading *r, orthic_status status, prompt_row row, int64_t number,
                              orthic_error *error) {
    prompt_set *set = r->set;
    bool is_too_long = false;
    if (status == ORTHIC_OK)
        status = prompt_set_add(set, row, &is_too_long, error);
    json_decref(row.value);
    r->counts.documents += status == ORTHIC_OK;
    if (status != ORTHIC_BAD_DATA || set->encoder.blames_model)
        return status;
    error_prefix(error, status, "%s%s%s %" PRId64 ": ", r->path ? r->path : "", r->path ? ", " : "",
                 r->unit, number);
    if (set->options.skip_bad_rows) {
        if (r->counts.bad_rows++ == 0)
            r->first_bad_row = *error;
        return ORTHIC_OK;
    }
    error_suffix(error, status, "; skip_bad_rows skips such rows");
    if (is_too_long)
        set->too_long = *error;
    return is_too_long ? ORTHIC_OK : status;
}

static bool is_key_column(const field_list *fields, const char *column) {
    for (int i = 0; i < fields->count; i++)
        if (strncmp(fields->names[i], column, strlen(column)) == 0 &&
            strchr(".", fields->names[i][strlen(column)]))
            return true;
    return false;
}

static void drop_unwritable_columns(reading *r, const field_list *fields, json_t *row) {
    const char *column;
    json_t *value;
    void *spare;
    json_object_foreach_safe (row, spare, column, value) {
        if (echo_can_write(value) || is_key_column(fields, column))
            continue;
        if (!r->has_dropped_column)
            notice(&r->set->callbacks,
                   "warning: %s has values that JSON cannot hold, such as dates, first in the "
                   "column '%.200s'; they are left out",
                   r->path, column);
        r->has_dropped_column = true;
        json_object_del(row, column);
    }
}

static orthic_status take_rows(reading *r, const row_reader *reader, const file_piece *piece,
                               orthic_error *error) {
    for (int64_t i = 0; i < piece_row_count(piece) && !has_ended(r); i++) {
        const piece_row *stored = piece_row_at(piece, i);
        prompt_row row = {.source = stored->value ? NULL : piece->text.data + stored->start,
                          .source_bytes = stored->count,
                          .has_structs = piece->has_structs};
        const orthic_status status = piece_parse_row(piece, i, true, &row.value, error);
        if (piece->has_structs && reader->fields.keeps_all)
            drop_unwritable_columns(r, &reader->fields, row.value);
        TRY(take_row(r, status, row, stored->number, error));
    }
    return ORTHIC_OK;
}

static orthic_status take_lines(reading *r, const byte_buffer *text, orthic_error *error) {
    const prompt_encoder *e = &r->set->encoder;
    if (!is_blank(text->data, text->count) &&
        (e->needs_answers || (*e->rules.prompt_field && !e->has_fields_of_run)))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is plain text; %s rows of JSON, of Parquet, or of CSV with a header that "
                    "names their columns",
                    r->path, e->needs_answers ? "exact match needs" : "prompt_field is for");
    for (int64_t at = 0, number = 1, length; at < text->count && !has_ended(r);
         at += length + 1, number++) {
        const char *line = text->data + at, *end = memchr(line, '\n', (size_t)(text->count - at));
        length = end ? end - line : text->count - at;
        const text_span words = trimmed_text(line, length);
        if (words.count == 0)
            continue;
        json_t *prompt = json_stringn_nocheck(line, (size_t)(words.start + words.count - line));
        TRY(take_row(r, chat_check_memory(!prompt, error), (prompt_row){.value = prompt}, number,
                     error));
    }
    return ORTHIC_OK;
}

static orthic_status take_pieces(reading *r, row_reader *reader, file_piece *piece,
                                 byte_buffer *text, orthic_error *error) {
    do {
        TRY(check_stop(&r->set->callbacks, error));
        TRY(reader_next(reader, piece, error));
        r->unit = piece->unit ? piece->unit : "line";
        TRY(piece->unit ? take_rows(r, reader, piece, error)
                        : buffer_append(text, piece->text.data, piece->text.count, error));
    } while (!piece->closes && !has_ended(r));
    return take_lines(r, text, error);
}

static orthic_status read_file(reading *r, row_reader *reader, data_files *files, data_file *file,
                               orthic_error *error) {
    TRY(reader_open(reader, file->path, !files->is_folder, error));
    file->kind = reader->kind, r->path = file->path, r->counts = (read_counts){0};
    if (file->kind != FILE_TEXT && !has_rows(file->kind))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is binary; prompts are lines of text, or rows of JSON, CSV or Parquet",
                    file->path);
    file_piece piece = {0};
    byte_buffer text = {0};
    const orthic_status status = take_pieces(r, reader, &piece, &text, error);
    piece_free(&piece);
    free(text.data);
    TRY(status);
    if (*reader->remark.message)
        TRY(data_files_remark(files, error, "%s", reader->remark.message));
    if (file->kind == FILE_TEXT)
        TRY(data_files_remark(files, error, "each line of %s is a prompt", file->path));
    return piece_counts_note(files, file, &r->counts, &r->first_bad_row, error);
}

static orthic_status check_not_empty(const reading *r, const char *path, orthic_error *error) {
    if (r->set->count > 0 || has_ended(r))
        return ORTHIC_OK;
    return *r->first_bad_row.message
               ? FAIL(error, ORTHIC_BAD_DATA, "no row is good: %s", r->first_bad_row.message)
               : FAIL(error, ORTHIC_BAD_DATA, "the data %s is empty: it has no rows", path);
}

static orthic_status read_files(reading *r, const char *path, row_reader *reader, data_files *files,
                                orthic_error *error) {
    TRY(data_files_select(path, NULL, reader->rules, FOR_EVALUATION, files, error));
    FOR_EACH_FILE (file, files)
        if (file->use == READ_AS_HELD_OUT && !has_ended(r))
            TRY(read_file(r, reader, files, file, error));
    TRY(check_not_empty(r, path, error));
    if (!r->set->encoder.needs_answers || r->counts.bad_rows > 0)
        data_report(&r->set->callbacks, files, NULL);
    return ORTHIC_OK;
}

orthic_status prompts_read_files(prompt_set *set, const char *path, orthic_error *error) {
    if (!path)
        return FAIL(error, ORTHIC_INVALID, "data is NULL");
    const field_list fields = prompt_fields(&set->encoder);
    row_reader reader = {.rules = &(text_rules){.text_field = "text",
                                                .skip_bad_rows = set->options.skip_bad_rows,
                                                .conversation_fields = &fields}};
    data_files files = {0};
    const orthic_status status = read_files(&(reading){.set = set}, path, &reader, &files, error);
    reader_free(&reader);
    data_files_free(&files);
    return status;
}

orthic_status prompts_read_rows(prompt_set *set, const char *const *rows, int64_t count,
                                orthic_error *error) {
    if (count < 0 || (count > 0 && !rows))
        return FAIL(error, ORTHIC_INVALID, "rows is NULL, or its count is negative");
    reading r = {.set = set, .unit = "row"};
    for (int64_t i = 0; i < count && !has_ended(&r); i++) {
        if (!rows[i])
            return FAIL(error, ORTHIC_INVALID, "row %" PRId64 " is NULL", i + 1);
        prompt_row row = {.source = rows[i], .source_bytes = (int64_t)strlen(rows[i])};
        const orthic_status status =
            json_parse_exactly(row.source, row.source_bytes, &row.value, error);
        TRY(take_row(&r, status, row, i + 1, error));
    }
    if (r.counts.bad_rows > 0)
        notice(&set->callbacks, "warning: skipped %s bad row%s; the first is %s",
               count_text(r.counts.bad_rows).text, plural(r.counts.bad_rows),
               r.first_bad_row.message);
    return ORTHIC_OK;
}
