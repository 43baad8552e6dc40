#include "data/conversations/conversation_stream.h"

#include <inttypes.h>

#include "base/system.h"
#include "data/chat/chat_tokens.h"

typedef struct {
    int64_t number;
    row_form form; /* FORM_NONE for a bad row */
    chat_shape shape;
} row_outcome;

typedef struct {
    const char *unit;
    byte_buffer outcomes;
    conversation_list kept;
    byte_buffer end_tokens;
    orthic_error first_bad_row;
} piece_result;

typedef struct {
    const conversation_stream *stream;
    data_files *files;
    int64_t room; /* in memory, for the tokens */
    int64_t good_rows;
    bool has_enough;
    orthic_error first_bad_row;
} reading;

static void release(void *argument) {
    piece_result *result = argument;
    free(result->outcomes.data);
    free(result->end_tokens.data);
    conversation_list_free(&result->kept);
}

static orthic_status add_new_ids(byte_buffer *ids, const byte_buffer *more, orthic_error *error) {
    for (int64_t i = 0; i < more->count; i += sizeof(int32_t)) {
        int64_t at = 0;
        while (at < ids->count && memcmp(ids->data + at, more->data + i, sizeof(int32_t)) != 0)
            at += sizeof(int32_t);
        if (at == ids->count)
            TRY(buffer_append(ids, more->data + i, sizeof(int32_t), error));
    }
    return ORTHIC_OK;
}

static orthic_status encode_row(const conversation_stream *s, chat_encoder *encoder,
                                const file_piece *piece, int64_t index, row_outcome *outcome,
                                orthic_error *error) {
    json_t *row;
    chat made;
    TRY(piece_parse_row(piece, index, true, &row, error));
    orthic_status status =
        chat_of_row(row, piece->has_structs, s->rules, &made, &outcome->form, error);
    if (status == ORTHIC_OK)
        status = chat_encode(encoder, &made, &outcome->shape, error);
    chat_free(&made);
    json_decref(row);
    return status;
}

static orthic_status add_row(const conversation_stream *s, chat_encoder *encoder,
                             const file_piece *piece, int64_t index, piece_result *result,
                             orthic_error *error) {
    row_outcome outcome = {.number = piece_row_at(piece, index)->number};
    const orthic_status status =
        error_prefix(error, encode_row(s, encoder, piece, index, &outcome, error),
                     "%s, %s %" PRId64 ": ", piece->path, piece->unit, outcome.number);
    if (status == ORTHIC_BAD_DATA) {
        outcome.form = FORM_NONE;
        if (!*result->first_bad_row.message)
            result->first_bad_row = *error;
    } else {
        TRY(status);
        TRY(add_new_ids(&result->end_tokens, &encoder->end_tokens, error));
    }
    if (status == ORTHIC_OK && outcome.shape.length > 0)
        TRY(conversation_list_append(
            &result->kept,
            (conversation){.tokens = (const int32_t *)encoder->tokens.data,
                           .in_loss = (const uint8_t *)encoder->in_loss.data,
                           .length = outcome.shape.length,
                           .loss_count = outcome.shape.loss_count},
            error));
    return buffer_append(&result->outcomes, &outcome, sizeof outcome, error);
}

static orthic_status encode(const void *user, tokenizer_memory *memory, const file_piece *piece,
                            void *argument, orthic_error *error) {
    const conversation_stream *s = ((const reading *)user)->stream;
    piece_result *result = argument;
    if (!piece->unit && !is_blank(piece->text.data, piece->text.count))
        return FAIL(
            error, ORTHIC_BAD_DATA,
            "%s is plain text; conversations are rows of JSON, of Parquet, or of CSV with a "
            "header that names their columns",
            piece->path);
    chat_encoder encoder = {.format = s->format,
                            .memory = memory,
                            .max_length = s->max_length,
                            .keeps_tail = s->places != NULL};
    orthic_status status = ORTHIC_OK;
    result->unit = piece->unit;
    for (int64_t i = 0; status == ORTHIC_OK && i < piece_row_count(piece); i++) {
        if ((s->most && conversation_count(&result->kept) == s->most) ||
            (*result->first_bad_row.message && !s->options->rules.skip_bad_rows))
            break;
        status = add_row(s, &encoder, piece, i, result, error);
    }
    chat_encoder_free(&encoder);
    return status;
}

static orthic_status remark_on_notes(reading *r, row_place place, const chat_shape *shape,
                                     orthic_error *error) {
    static const char *const texts[CHAT_NOTE_COUNT] = {
        [NOTE_LACKS_SYSTEM] = "warning: the chat template leaves out the system message, so it is "
                              "not trained on; move its text into the user's message",
        [NOTE_LACKS_USER] = "warning: the chat template leaves out a user's message",
        [NOTE_LACKS_RESULT] = "warning: the chat template leaves out the results of tools",
        [NOTE_LACKS_CALLS] = "warning: the chat template leaves out tool calls, so only the text "
                             "beside them is learned",
        [NOTE_LACKS_TOOLS] = "warning: the chat template leaves out the list of tools",
        [NOTE_EMPTY_PROMPT] = "warning: a user's message is empty",
        [NOTE_TYPED_SPECIAL] = TYPED_SPECIAL_WARNING ", and the model gets that token: ",
        [NOTE_END_APPENDED] = "the chat template does not mark the end of the last answer, so the "
                              "end-of-text token is put there"};
    conversation_counts *counts = r->stream->counts;
    for (int note = 0; note < CHAT_NOTE_COUNT; note++)
        if ((shape->notes & ~counts->notes) >> note & 1)
            TRY(data_files_remark(r->files, error, "%s%.100s; first in %s, %s %" PRId64,
                                  texts[note], note == NOTE_TYPED_SPECIAL ? shape->typed->text : "",
                                  place.path, place.unit, place.number));
    counts->notes |= shape->notes;
    return ORTHIC_OK;
}

static void count_row(conversation_counts *counts, const row_outcome *outcome, bool is_cut) {
    const chat_shape *shape = &outcome->shape;
    counts->of_form[outcome->form]++, counts->cut += is_cut;
    counts->longest = max_i64(counts->longest, shape->whole_length);
    counts->left_out += shape->length == 0;
    counts->shortest = min_i64(counts->shortest, shape->first_length);
}

static orthic_status keep(reading *r, conversation kept, row_place place, orthic_error *error) {
    const conversation_stream *s = r->stream;
    if (s->list->tokens.count + s->list->in_loss.count > r->room)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is too large: conversations are held in memory, and there is room for %s",
                    r->files->path, bytes_text(r->room).text);
    TRY(conversation_list_append(s->list, kept, error));
    r->has_enough = conversation_count(s->list) == s->most;
    return s->places ? buffer_append(s->places, &place, sizeof place, error) : ORTHIC_OK;
}

static orthic_status deliver(void *user, data_file *file, const void *argument,
                             orthic_error *error) {
    reading *r = user;
    const conversation_stream *s = r->stream;
    const piece_result *result = argument;
    const row_outcome *outcomes = (const row_outcome *)result->outcomes.data;
    const int64_t count = result->outcomes.count / (int64_t)sizeof *outcomes;
    read_counts counts = {0};
    for (int64_t i = 0, kept = 0; i < count && !r->has_enough; i++) {
        const chat_shape *shape = &outcomes[i].shape;
        if (outcomes[i].form == FORM_NONE && !s->options->rules.skip_bad_rows)
            return FAIL(error, ORTHIC_BAD_DATA, "%.950s; skip_bad_rows skips such rows",
                        result->first_bad_row.message);
        if (outcomes[i].form == FORM_NONE) {
            counts.bad_rows++;
            continue;
        }
        const row_place place = {.path = file->path,
                                 .unit = result->unit,
                                 .number = outcomes[i].number,
                                 .is_cut =
                                     shape->length > 0 && shape->whole_length > s->max_length};
        counts.documents++;
        count_row(s->counts, &outcomes[i], place.is_cut);
        TRY(remark_on_notes(r, place, shape, error));
        if (shape->length > 0)
            TRY(keep(r, conversation_at(&result->kept, kept++), place, error));
    }
    r->good_rows += counts.documents;
    if (!*r->first_bad_row.message)
        r->first_bad_row = result->first_bad_row;
    TRY(piece_counts_note(r->files, file, &counts, &result->first_bad_row, error));
    return add_new_ids(s->end_of_turn, &result->end_tokens, error);
}

orthic_status conversation_stream_run(const conversation_stream *stream, data_files *files,
                                      file_use use, orthic_error *error) {
    stream->counts->shortest = INT64_MAX;
    reading r = {.stream = stream, .files = files, .room = system_memory_available()};
    const piece_handler handler = {.result_bytes = sizeof(piece_result),
                                   .work = encode,
                                   .deliver = deliver,
                                   .release = release,
                                   .user = &r,
                                   .has_enough = &r.has_enough};
    TRY(piece_stream_run(files, use, stream->options, &handler, error));
    if (r.good_rows == 0 && *r.first_bad_row.message)
        return FAIL(error, ORTHIC_BAD_DATA, "no row is good: %s", r.first_bad_row.message);
    return ORTHIC_OK;
}
