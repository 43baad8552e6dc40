#include "data/rows/reader.h"

#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"
#include "data/rows/row_forms.h"
#include "data/shard.h"

enum { BINARY_SAMPLE_BYTES = 8192 };

void reader_free(row_reader *r) {
    parquet_reader_free(&r->parquet);
    csv_reader_free(&r->csv);
    text_cutter_free(&r->cutter);
    source_free(&r->source);
}

static bool is_json_lines_name(const char *name) {
    return path_has_extension(name, ".jsonl") || path_has_extension(name, ".ndjson");
}

static file_kind kind_by_name(const char *name) {
    return is_json_lines_name(name) || path_has_extension(name, ".json")          ? FILE_JSON
           : path_has_extension(name, ".csv") || path_has_extension(name, ".tsv") ? FILE_CSV
           : path_has_extension(name, ".parquet")                                 ? FILE_PARQUET
                                                                                  : FILE_TEXT;
}

/* Release 0.1 knew only JSON Lines: by their extension, or in a named file by the first line. */
static orthic_status recognize_as_release_0_1(row_reader *r, bool is_named, orthic_error *error) {
    const char *path = r->source.input.path,
               *line = source_rest(&r->source) + strspn(source_rest(&r->source), " \t\n");
    json_t *row = NULL;
    if (is_named && !path_has_extension(path, ".txt"))
        TRY(json_parse("the line", line, (int64_t)strcspn(line, "\n"),
                       JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &row, NULL, error));
    r->kind = is_json_lines_name(path) || (is_named && path_has_extension(path, ".json")) ||
                      json_is_string(json_object_get(row, r->rules->text_field))
                  ? FILE_JSON
                  : FILE_TEXT;
    r->json = (json_reader){.is_lines = true};
    json_decref(row);
    return ORTHIC_OK;
}

static bool has_key_field(const row_reader *r, const json_t *row) {
    if (!r->rules->conversation_fields)
        return !row_text(row, r->rules->text_field, &(const char *){0}, &(int64_t){0}, NULL);
    for (int i = 0; i < r->fields.key_count; i++)
        if (json_is_object(row) && row_field(row, r->fields.names[i]))
            return true;
    return false;
}

/* A folder may hold JSON that is no data. There the first row decides, unless the name does. */
static orthic_status recognize_json(row_reader *r, const char *name, bool is_named,
                                    orthic_error *error) {
    const bool has_json_name = r->kind == FILE_JSON,
               is_text_name = path_has_extension(name, ".txt") && !r->rules->conversation_fields;
    r->json = json_reader_start(&r->source);
    r->kind = is_text_name ? FILE_TEXT : FILE_JSON;
    if (!is_text_name && !is_named && !is_json_lines_name(name)) {
        json_t *row;
        bool is_alone;
        TRY(json_peek_row(r->json, &r->source, &row, &is_alone, error));
        if (!has_key_field(r, row))
            r->kind = !has_json_name                              ? FILE_TEXT
                      : row && (is_alone || !json_is_object(row)) ? FILE_METADATA
                                                                  : FILE_JSON;
        json_decref(row);
    }
    if (r->kind == FILE_TEXT)
        error_set(&r->remark, ORTHIC_BAD_DATA,
                  "warning: %s looks like JSON, but is read as plain text, keys and all; %s",
                  r->source.input.path,
                  is_text_name ? "if it has rows, name it .jsonl"
                               : "its first row lacks the key that text_field names");
    return ORTHIC_OK;
}

static bool reads_tables(const row_reader *r) {
    return r->rules->names_field || r->rules->conversation_fields;
}

static bool first_line_has_key(const row_reader *r) {
    const char *rest = source_rest(&r->source);
    for (int i = 0; i < r->fields.key_count; i++)
        if (memmem(rest, strcspn(rest, "\n"), r->fields.names[i], strlen(r->fields.names[i])))
            return true;
    return false;
}

/* A pipe has no extension, and Excel saves tables as .txt, so a header with the named column makes
 * a table. Where prose is likelier, it must be the first line and have other columns too. */
static orthic_status recognize_csv(row_reader *r, const char *name, bool may_have_title,
                                   orthic_error *error) {
    const bool has_csv_name = r->kind == FILE_CSV;
    const char *path = r->source.input.path;
    if (reads_tables(r)) /* as Excel for Mac saves it, with LF only inside cells */
        source_follow_first_line_end(&r->source);
    TRY(csv_find_header(&r->csv, &r->source, &r->fields, path_has_extension(name, ".tsv"), error));
    const bool is_surely_header = r->csv.named > 1 && r->csv.header_offset == 0,
               is_table = has_csv_name ? r->csv.named > 0
                                       : r->csv.column >= 0 && (may_have_title || is_surely_header);
    r->kind = is_table && reads_tables(r) ? FILE_CSV : FILE_TEXT;
    if (is_table && r->kind == FILE_TEXT && (has_csv_name || is_surely_header)) {
        error_set(&r->remark, ORTHIC_BAD_DATA,
                  "warning: %s is read as plain text, header and all; to take one column, set "
                  "text_field to one of:",
                  path);
        csv_list_columns(&r->csv, &r->remark);
        suggest_conversations(NULL, &r->remark);
    }
    const char *rest = source_rest(&r->source), *title = rest + strspn(rest, " \t\n,;");
    if (r->kind == FILE_CSV && title - rest < r->csv.header_offset)
        error_set(&r->remark, ORTHIC_BAD_DATA, "%s: what stands above the header is left out: %.*s",
                  path, (int)min_i64(80, (int64_t)strcspn(title, "\n")), title);
    return ORTHIC_OK;
}

static orthic_status recognize_text(row_reader *r, const char *name, bool is_named,
                                    orthic_error *error) {
    if (r->kind == FILE_JSON || (r->kind != FILE_CSV && json_resembles_rows(&r->source)))
        return recognize_json(r, name, is_named, error);
    const char *field = r->fields.names[0];
    const bool may_have_title =
        r->kind == FILE_CSV || (is_named && !path_has_extension(name, ".txt"));
    if (may_have_title || (reads_tables(r) && first_line_has_key(r)))
        TRY(recognize_csv(r, name, may_have_title, error));
    if (r->kind == FILE_TEXT && json_resembles_values(&r->source))
        error_set(
            &r->remark, ORTHIC_BAD_DATA,
            "warning: %s looks like JSON, but is read as plain text, quotes and all; rows are "
            "objects such as {\"%.200s\": \"...\"}, from the first line on",
            r->source.input.path, field);
    else if (r->kind == FILE_TEXT && is_named && r->rules->names_field)
        error_set(&r->remark, ORTHIC_BAD_DATA,
                  "warning: %s is read as plain text, since it does not start with rows that have "
                  "'%.200s'",
                  r->source.input.path, field);
    return ORTHIC_OK;
}

orthic_status reader_open(row_reader *r, const char *path, bool is_named, orthic_error *error) {
    const text_rules *rules = r->rules;
    const bool is_plain = rules->raw_bytes || rules->follows_release_0_1;
    const path_text name = path_uncompressed(path);
    const byte_buffer *start = &r->source.raw;
    r->kind = is_plain ? FILE_TEXT : kind_by_name(name.text);
    r->remark = (orthic_error){0}, r->has_begun = false;
    r->cutter.tokenizer = rules->tokenizer, r->cutter.keeps_words = rules->keeps_words;
    r->fields = rules->conversation_fields
                    ? *rules->conversation_fields
                    : (field_list){.names = {rules->text_field}, .count = 1, .key_count = 1};
    TRY(source_open(&r->source, path, !is_plain, rules->raw_bytes, error));
    if (is_named || !rules->follows_release_0_1)
        TRY(check_not_pointer(path, start->data, start->count, error));
    const bool is_binary = text_is_binary(start->data, min_i64(start->count, BINARY_SAMPLE_BYTES)),
               is_shard = shard_is_one(path, start->data, start->count);
    if (!is_plain && (r->kind == FILE_PARQUET || (is_binary && !strncmp(start->data, "PAR1", 4)))) {
        r->kind = FILE_PARQUET;
        return ORTHIC_OK;
    }
    if (is_binary && r->kind != FILE_TEXT)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s has zero bytes, so it is damaged, or is UTF-16 without a byte order mark; "
                    "save it as UTF-8",
                    path);
    TRY(source_clean(&r->source, error));
    if (is_shard || is_binary)
        r->kind = is_shard && !r->source.input.compression ? FILE_SHARD : FILE_BINARY;
    else if (!rules->raw_bytes)
        return rules->follows_release_0_1 ? recognize_as_release_0_1(r, is_named, error)
                                          : recognize_text(r, name.text, is_named, error);
    return ORTHIC_OK;
}

static orthic_status take_from_source(row_reader *r, file_piece *piece, orthic_error *error) {
    text_source *source = &r->source;
    const int64_t before = source_left(source);
    TRY(r->kind == FILE_JSON  ? json_take_rows(&r->json, source, piece, error)
        : r->kind == FILE_CSV ? csv_take_rows(&r->csv, source, &r->fields, piece, error)
                              : text_take_piece(&r->cutter, source, piece, error));
    piece->bytes = before - source_left(source), piece->closes = source->input.has_ended;
    return piece->closes
               ? ORTHIC_OK
               : source_fill(source, piece->unit ? "a row" : "text without a break between words",
                             error);
}

static orthic_status take_piece(row_reader *r, file_piece *piece, orthic_error *error) {
    piece_clear(piece);
    piece->path = r->source.input.path, piece->opens = !r->has_begun;
    piece->unit = r->kind == FILE_PARQUET ? "row" : has_rows(r->kind) ? "line" : NULL;
    r->has_begun = true;
    if (piece->opens && r->kind == FILE_CSV)
        TRY(csv_take_header(&r->csv, &r->source, &r->fields, error));
    if (piece->opens && r->kind == FILE_PARQUET)
        TRY(parquet_start(&r->parquet, &r->source, &r->fields, error));
    if (r->kind == FILE_PARQUET)
        return parquet_take_rows(&r->parquet, piece, error);
    do /* until something is whole */
        TRY(take_from_source(r, piece, error));
    while (piece->bytes == 0 && !piece->closes);
    if (piece->closes && r->kind == FILE_CSV && r->csv.doubtful_line > 0)
        error_set(
            &r->remark, ORTHIC_BAD_DATA,
            "warning: %s, line %" PRId64 ": a quoted cell takes in the lines that follow, though "
            "each looks like a row; if they are rows, save the file with quoting, or as JSON Lines",
            piece->path, r->csv.doubtful_line);
    return ORTHIC_OK;
}

/* Alpaca's files have a text field beside the columns that it was made of. */
static orthic_status look_for_form(row_reader *r, const file_piece *piece, orthic_error *error) {
    json_t *row = r->kind == FILE_PARQUET ? json_incref(r->parquet.columns) : NULL;
    r->has_looked_for_form = true;
    if (!row && piece_parse_row(piece, 0, false, &row, error) == ORTHIC_NO_MEMORY)
        return ORTHIC_NO_MEMORY;
    if (form_of_row(row) != FORM_NONE)
        error_set(&r->remark, ORTHIC_BAD_DATA,
                  "%s is read as documents, since its rows have '%.200s'; they hold conversations "
                  "too, which --config chat would train on",
                  piece->path, r->rules->text_field);
    json_decref(row);
    return ORTHIC_OK;
}

orthic_status reader_next(row_reader *r, file_piece *piece, orthic_error *error) {
    TRY(take_piece(r, piece, error));
    return !r->has_looked_for_form && !reads_tables(r) && piece_row_count(piece) > 0
               ? look_for_form(r, piece, error)
               : ORTHIC_OK;
}

orthic_status piece_parse_row(const file_piece *piece, int64_t index, bool is_exact, json_t **row,
                              orthic_error *error) {
    const piece_row *stored = piece_row_at(piece, index);
    *row = json_incref(stored->value);
    if (*row)
        return ORTHIC_OK;
    const char *text = piece->text.data + stored->start;
    return stored->is_bad ? FAIL(error, ORTHIC_BAD_DATA, "%.*s", (int)stored->count, text)
           : is_exact     ? json_parse_exactly(text, stored->count, row, error)
                          : json_parse_row(text, stored->count, row, error);
}
