#include "data/documents.h"

#include <inttypes.h>
#include <string.h>

#include "data/rows/row_forms.h"

typedef struct {
    const text_rules *rules;
    tokenizer_memory *memory;
    const file_piece *piece;
    piece_tokens *made;
} encoding;

static orthic_status add_text(const encoding *e, const char *text, int64_t count, bool opens,
                              bool closes, orthic_error *error) {
    const text_tokenizer *t = e->rules->tokenizer;
    byte_buffer *tokens = &e->made->tokens;
    if (opens && closes && count == 0)
        return ORTHIC_OK;
    e->made->counts.documents += opens, e->made->counts.bytes += count;
    if (opens && (t ? t->end_of_text != NO_TOKEN : e->piece->unit != NULL)) {
        if (tokens->count == 0)
            e->made->leading = t ? 1 : 2;
        TRY(t ? buffer_append(tokens, &t->end_of_text, sizeof(int32_t), error)
              : buffer_append(tokens, "\n\n", 2, error));
    }
    if (!t)
        return buffer_append(tokens, text, count, error);
    e->made->is_not_utf8 |= utf8_valid_length(text, count) < count;
    if (opens)
        TRY(marks_append(&t->before, tokens, error));
    TRY((opens ? tokenizer_encode : tokenizer_encode_rest)(t, e->memory, text, count, tokens,
                                                           error));
    return closes ? marks_append(&t->after, tokens, error) : ORTHIC_OK;
}

/* As pandas writes by default, or as in {"data": [...]}. */
static bool may_hold_all_rows(const file_piece *piece, json_t *row) {
    const char *key;
    json_t *member;
    if (piece->opens && piece->closes && piece_row_count(piece) == 1 &&
        !piece_row_at(piece, 0)->value)
        json_object_foreach (row, key, member)
            if (json_array_size(member) > 1 || json_object_size(member) > 1)
                return true;
    return false;
}

static orthic_status add_row(const encoding *e, int64_t index, orthic_error *error) {
    json_t *row;
    const char *text;
    int64_t count;
    orthic_status status = piece_parse_row(e->piece, index, false, &row, error);
    if (status == ORTHIC_OK)
        status = row_text(row, e->rules->text_field, &text, &count, error);
    const bool is_bad = status == ORTHIC_BAD_DATA;
    if (is_bad && json_is_object(row) && !row_field(row, e->rules->text_field))
        suggest_conversations(row, error);
    if (is_bad && may_hold_all_rows(e->piece, row))
        error_prefix(
            error, status,
            "the file is a single object. If the rows are inside it, save them one a line, "
            "as with pandas' to_json(orient=\"records\", lines=True) or jq -c '.data[]'. As one "
            "row, ");
    if (status == ORTHIC_OK) {
        e->made->counts.empty_rows += count == 0;
        status = add_text(e, text, count, true, true, error);
    }
    json_decref(row);
    error_prefix(error, status, "%s, %s %" PRId64 ": ", e->piece->path, e->piece->unit,
                 piece_row_at(e->piece, index)->number);
    if (!is_bad)
        return status;
    if (!e->rules->skip_bad_rows)
        return error_suffix(error, status, "; skip_bad_rows skips such rows");
    if (e->made->counts.bad_rows++ == 0)
        e->made->first_bad_row = *error;
    return ORTHIC_OK;
}

static void shorten_ids(byte_buffer *ids) {
    for (int64_t i = 0; i < ids->count / 4; i++)
        memmove(ids->data + 2 * i, ids->data + 4 * i, 2); /* little-endian */
    ids->count /= 2;
}

orthic_status documents_encode(const text_rules *rules, tokenizer_memory *memory,
                               const file_piece *piece, piece_tokens *made, orthic_error *error) {
    *made = (piece_tokens){0};
    const encoding e = {.rules = rules, .memory = memory, .piece = piece, .made = made};
    if (!piece->unit)
        TRY(error_prefix(
            error,
            add_text(&e, piece->text.data, piece->text.count, piece->opens, piece->closes, error),
            "%s: ", piece->path));
    for (int64_t i = 0; i < piece_row_count(piece); i++)
        TRY(add_row(&e, i, error));
    if (token_bytes_of(rules->tokenizer) == 2)
        shorten_ids(&made->tokens);
    return ORTHIC_OK;
}
