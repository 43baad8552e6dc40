#include "data/pieces.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/number_text.h"

enum {
    BLOCK_BYTES = 256 << 10,
    MAX_PIECE_BYTES = 1 << 30,
    CUT_MARGIN = 256, /* what a cut may affect on either side */
    CUT_TRIALS = 16,
};

orthic_status piece_reader_open(piece_reader *reader, const char *path, bool is_named,
                                orthic_error *error) {
    reader->path = path, reader->is_named = is_named, reader->has_begun = false, reader->lines = 0;
    reader->form = (text_form){0};
    reader->stream = fopen(path, "rbe");
    return reader->stream ? ORTHIC_OK : IO_FAILURE(error, "read", path);
}

void piece_reader_free(piece_reader *reader) {
    if (reader->stream)
        fclose(reader->stream);
    free(reader->raw.data);
    free(reader->pending.data);
    free(reader->trial.data);
    tokenizer_memory_free(&reader->memory);
}

static orthic_status read_block(piece_reader *r, orthic_error *error) {
    byte_buffer *to = r->rules->raw_bytes ? &r->pending : &r->raw;
    TRY(buffer_reserve(to, BLOCK_BYTES, error));
    const size_t got = fread(to->data + to->count, 1, BLOCK_BYTES, r->stream);
    if (ferror(r->stream)) /* also if a signal ends the wait on a pipe */
        return IO_FAILURE(error, "read", r->path);
    to->data[to->count += (int64_t)got] = '\0';
    if (got < BLOCK_BYTES)
        fclose(r->stream), r->stream = NULL;
    return r->rules->raw_bytes ? ORTHIC_OK
                               : text_clean(&r->form, &r->raw, !r->stream, &r->pending, error);
}

static orthic_status parse_line(const char *line, int64_t count, json_t **value,
                                json_error_t *problem, orthic_error *error) {
    return json_parse("the line", line, count, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, value,
                      problem, error);
}

/* JSON Lines is known by its name. A file that the user named is also known by its first line,
 * since a pipe has no suffix. */
static orthic_status detect_json_lines(piece_reader *r, orthic_error *error) {
    r->is_json = !r->rules->raw_bytes &&
                 (path_has_extension(r->path, ".jsonl") || path_has_extension(r->path, ".ndjson"));
    if (r->is_json || r->rules->raw_bytes || !r->is_named || path_has_extension(r->path, ".txt"))
        return ORTHIC_OK;
    const char *line = r->pending.data + strspn(r->pending.data, " \t\n");
    json_t *object;
    TRY(parse_line(line, (int64_t)strcspn(line, "\n"), &object, NULL, error));
    r->is_json = json_is_string(json_object_get(object, r->rules->text_field)) ||
                 path_has_extension(r->path, ".json");
    json_decref(object);
    return ORTHIC_OK;
}

/* Whether the text around `at` has the same ids when it is cut there. All known tokenizers split at
 * an edge of white space, but a tokenizer's file may define any patterns and added tokens. */
static orthic_status try_cut(piece_reader *r, int64_t at, bool *is_clean, orthic_error *error) {
    const text_tokenizer *t = r->rules->tokenizer;
    const char *start = r->pending.data + at - CUT_MARGIN;
    r->trial.count = 0;
    TRY(tokenizer_encode(t, &r->memory, start, 2 * (int64_t)CUT_MARGIN, &r->trial, error));
    const int64_t whole = r->trial.count;
    TRY(tokenizer_encode(t, &r->memory, start, CUT_MARGIN, &r->trial, error));
    TRY(tokenizer_encode(t, &r->memory, start + CUT_MARGIN, CUT_MARGIN, &r->trial, error));
    *is_clean = whole > 0 && r->trial.count == 2 * whole &&
                memcmp(r->trial.data, r->trial.data + whole, (size_t)whole) == 0;
    return ORTHIC_OK;
}

static bool is_edge_of_space(const char *at) {
    const bool after_space = (unsigned char)at[-1] <= ' ';
    return *at == ' ' || *at == '\n' ? !after_space : at[-1] == '\n' && (unsigned char)*at > ' ';
}

/* The length of a piece that ends after `from`, or 0. */
static orthic_status find_cut(piece_reader *r, int64_t from, int64_t *cut, orthic_error *error) {
    const char *text = r->pending.data;
    *cut = r->pending.count;
    if (!r->stream || (!r->is_json && !r->rules->tokenizer))
        return ORTHIC_OK;
    for (int trials = 0; *cut > from && trials < CUT_TRIALS; --*cut) {
        bool is_clean = r->is_json && text[*cut - 1] == '\n';
        if (!r->is_json && *cut >= CUT_MARGIN && *cut <= r->pending.count - CUT_MARGIN &&
            is_edge_of_space(text + *cut)) {
            TRY(try_cut(r, *cut, &is_clean, error));
            trials++;
        }
        if (is_clean)
            return ORTHIC_OK;
    }
    *cut = 0;
    return ORTHIC_OK;
}

orthic_status piece_reader_next(piece_reader *r, text_piece *piece, orthic_error *error) {
    const bool opens = !r->has_begun;
    int64_t cut = 0;
    while (cut == 0 && r->stream) {
        const int64_t searched = r->pending.count;
        if (searched > MAX_PIECE_BYTES)
            return FAIL(error, ORTHIC_BAD_DATA, "%s has over %s without a break between %s",
                        r->path, bytes_text(MAX_PIECE_BYTES).text, r->is_json ? "lines" : "words");
        TRY(read_block(r, error));
        if (!r->has_begun) {
            TRY(check_not_pointer(r->path, r->pending.data, r->is_named ? r->pending.count : 0,
                                  error));
            TRY(detect_json_lines(r, error));
            r->has_begun = true;
        }
        TRY(find_cut(r, searched, &cut, error));
    }
    *piece = (text_piece){r->path, piece->text, r->is_json, r->lines + 1, opens, !r->stream};
    piece->text.count = 0;
    TRY(buffer_append(&piece->text, r->pending.data, cut, error));
    buffer_drop_start(&r->pending, cut);
    for (const char *at = piece->text.data, *end = at + cut;
         r->is_json && (at = memchr(at, '\n', (size_t)(end - at))); at++)
        r->lines++;
    return ORTHIC_OK;
}

static orthic_status refuse_line(json_t *value, const char *text_field, orthic_error *error) {
    if (!json_is_object(value))
        return FAIL(error, ORTHIC_BAD_DATA, "it must be an object, as in {\"%s\": \"...\"}",
                    text_field);
    const json_t *found = json_object_get(value, text_field);
    if (found)
        return FAIL(error, ORTHIC_BAD_DATA, "'%s' is %s; it must be a string", text_field,
                    json_describe(found).text);
    error_set(error, ORTHIC_BAD_DATA,
              "it has no '%s'; set text_field to one of its keys:", text_field);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        error_suffix(error, ORTHIC_BAD_DATA, " '%.60s'", json_object_iter_key(at));
    return ORTHIC_BAD_DATA;
}

static orthic_status read_line(const char *line, int64_t count, const char *text_field,
                               document_function *on_text, void *user, orthic_error *error) {
    if (strncmp(line, "\xef\xbb\xbf", 3) == 0) /* where files were joined */
        line += 3, count -= 3;
    if ((int64_t)strspn(line, " \t\r") >= count)
        return ORTHIC_OK;
    json_error_t problem;
    json_t *object;
    TRY(parse_line(line, count, &object, &problem, error));
    if (!object)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "broken JSON at column %d: %s; JSON Lines has a whole object in each line",
                    problem.column, problem.text);
    const json_t *text = json_object_get(object, text_field);
    const orthic_status status =
        json_is_string(text)
            ? on_text(json_string_value(text), (int64_t)json_string_length(text), user, error)
            : refuse_line(object, text_field, error);
    json_decref(object);
    return status;
}

orthic_status piece_each_document(const text_piece *piece, const char *text_field,
                                  document_function *on_text, void *user, orthic_error *error) {
    const char *end = piece->text.data + piece->text.count;
    int64_t number = piece->first_line;
    for (const char *line = piece->text.data; line < end; number++) {
        const char *stop = memchr(line, '\n', (size_t)(end - line));
        stop = stop ? stop : end;
        TRY(error_prefix(error, read_line(line, stop - line, text_field, on_text, user, error),
                         "%s, line %" PRId64 ": ", piece->path, number));
        line = stop + 1;
    }
    return ORTHIC_OK;
}
