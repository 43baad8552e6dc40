#include "data/documents.h"

#include <inttypes.h>

#include "data/piece_stream.h"
#include "data/rows/row_forms.h"

typedef struct {
    const text_rules *rules;
    const file_piece *piece;
    document_function *visit;
    void *user;
    piece_notes *notes;
} visitor;

static orthic_status add_text(const visitor *v, document_part part, orthic_error *error) {
    if (part.opens && part.closes && part.count == 0)
        return ORTHIC_OK;
    v->notes->counts.documents += part.opens, v->notes->counts.bytes += part.count;
    v->notes->is_not_utf8 |=
        v->rules->tokenizer && utf8_valid_length(part.text, part.count) < part.count;
    return v->visit(&part, v->user, error);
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

static orthic_status add_row(const visitor *v, int64_t index, orthic_error *error) {
    json_t *row;
    const char *text;
    int64_t count;
    orthic_status status = piece_parse_row(v->piece, index, false, &row, error);
    if (status == ORTHIC_OK)
        status = row_text(row, v->rules->text_field, &text, &count, error);
    const bool is_bad = status == ORTHIC_BAD_DATA;
    if (is_bad && json_is_object(row) && !row_field(row, v->rules->text_field))
        suggest_conversations(row, error);
    if (is_bad && may_hold_all_rows(v->piece, row))
        error_prefix(
            error, status,
            "the file is a single object. If the rows are inside it, save them one a line, "
            "as with pandas' to_json(orient=\"records\", lines=True) or jq -c '.data[]'. As one "
            "row, ");
    if (status == ORTHIC_OK) {
        v->notes->counts.empty_rows += count == 0;
        status = add_text(
            v, (document_part){.text = text, .count = count, .opens = true, .closes = true}, error);
    }
    json_decref(row);
    error_prefix(error, status, "%s, %s %" PRId64 ": ", v->piece->path, v->piece->unit,
                 piece_row_at(v->piece, index)->number);
    if (!is_bad)
        return status;
    if (!v->rules->skip_bad_rows)
        return error_suffix(error, status, "; skip_bad_rows skips such rows");
    if (v->notes->counts.bad_rows++ == 0)
        v->notes->first_bad_row = *error;
    return ORTHIC_OK;
}

orthic_status documents_visit(const text_rules *rules, const file_piece *piece,
                              document_function *visit, void *user, piece_notes *notes,
                              orthic_error *error) {
    const visitor v = {
        .rules = rules, .piece = piece, .visit = visit, .user = user, .notes = notes};
    const document_part whole = {.text = piece->text.data,
                                 .count = piece->text.count,
                                 .opens = piece->opens,
                                 .closes = piece->closes};
    if (!piece->unit)
        TRY(error_prefix(error, add_text(&v, whole, error), "%s: ", piece->path));
    for (int64_t i = 0; i < piece_row_count(piece); i++)
        TRY(add_row(&v, i, error));
    return ORTHIC_OK;
}

orthic_status tally_add(document_tally *tally, const text_rules *rules, data_file *file,
                        const piece_notes *notes, orthic_error *error) {
    if (notes->counts.bad_rows > 0 && !*tally->first_bad_row.message)
        tally->first_bad_row = notes->first_bad_row;
    TRY(piece_counts_note(tally->list, file, &notes->counts, &notes->first_bad_row, error));
    if (notes->is_not_utf8 && !file->is_not_utf8 && !rules->raw_bytes)
        TRY(data_files_remark(
            tally->list, error,
            "warning: %s is not UTF-8, so its accents and other signs become the wrong "
            "tokens; convert it, as with iconv -f windows-1252 -t utf-8",
            file->path));
    file->is_not_utf8 |= notes->is_not_utf8;
    tally->documents += notes->counts.documents;
    return ORTHIC_OK;
}

orthic_status tally_check(const document_tally *tally, orthic_error *error) {
    return tally->documents == 0 && *tally->first_bad_row.message
               ? FAIL(error, ORTHIC_BAD_DATA, "no row is good: %s", tally->first_bad_row.message)
               : ORTHIC_OK;
}
