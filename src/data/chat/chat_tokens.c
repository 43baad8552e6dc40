#include "data/chat/chat_tokens.h"

#include <string.h>

#include "base/sizes.h"

void chat_encoder_free(chat_encoder *e) {
    free(e->tokens.data);
    free(e->in_loss.data);
    free(e->end_tokens.data);
    free(e->ends.data);
    turn_finder_free(&e->finder);
    turn_window_free(&e->window);
}

static int64_t token_count(const chat_encoder *e) {
    return e->tokens.count / (int64_t)sizeof(int32_t);
}

static orthic_status encode_text(chat_encoder *e, orthic_error *error) {
    TRY(chat_format_encode(e->format, e->memory, &e->finder.text, &e->tokens, &e->ends, error));
    e->in_loss.count = e->end_tokens.count = 0;
    TRY(buffer_reserve(&e->in_loss, token_count(e), error));
    memset(e->in_loss.data, false, (size_t)(e->in_loss.count = token_count(e)));
    return ORTHIC_OK;
}

/* How many tokens end at or before that byte. */
static int64_t tokens_before(const chat_encoder *e, int64_t place) {
    const int64_t *ends = (const int64_t *)e->ends.data;
    int64_t low = 0, high = e->ends.count / (int64_t)sizeof *ends;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (ends[middle] <= place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* How many start before that byte. Several may stem from one character, and so end together. */
static int64_t tokens_through(const chat_encoder *e, int64_t place) {
    const int64_t before = tokens_before(e, place);
    const bool is_between = (before > 0 ? ((const int64_t *)e->ends.data)[before - 1] : 0) == place;
    return min_i64(before + !is_between, token_count(e));
}

/* A token that lies only partly in the turn is in the loss: the model must give it to go on. */
static orthic_status mask_turn(chat_encoder *e, const turn_span *span, orthic_error *error) {
    for (int64_t i = max_i64(1, tokens_before(e, span->start));
         span->start < span->end && i < tokens_through(e, span->end); i++)
        e->in_loss.data[i] = true;
    return span->end_token
               ? buffer_append(&e->end_tokens, &span->end_token->id, sizeof(int32_t), error)
               : ORTHIC_OK;
}

/* Replaces all that follows the turn by the end-of-text token. */
static orthic_status append_end(chat_encoder *e, const turn_span *span, orthic_error *error) {
    const int32_t id = e->format->end_of_text->id;
    e->in_loss.count = tokens_through(e, span->end);
    e->tokens.count = e->in_loss.count * (int64_t)sizeof id;
    TRY(buffer_append(&e->tokens, &id, sizeof id, error));
    TRY(buffer_append(&e->in_loss, &(bool){token_count(e) > 1}, 1, error));
    return buffer_append(&e->end_tokens, &id, sizeof id, error);
}

/* Of the turns beyond max_length only the last is located, to report the length that would fit. */
static orthic_status mask_turns(chat_encoder *e, const chat *conversation, chat_shape *shape,
                                orthic_error *error) {
    const char *is_learned = conversation->is_learned.data;
    size_t last = (size_t)conversation->is_learned.count - 1;
    while (!is_learned[last])
        last--;
    turn_span span = {0};
    turn_window_reset(&e->window);
    for (size_t i = 0; i <= last; i++) {
        if (!is_learned[i] || (i < last && tokens_before(e, span.start) > e->max_length))
            continue;
        const int64_t earlier_end = span.end;
        orthic_status status = turn_window_find(&e->window, &e->finder, i, &span, error);
        if (status == ORTHIC_OK && span.start < earlier_end)
            status = FAIL(error, ORTHIC_BAD_DATA,
                          "the chat template runs it together with the turn before");
        TRY(error_prefix(error, status, "the assistant's turn in message %zu: ", i + 1));
        TRY(mask_turn(e, &span, error));
        shape->notes |= (unsigned)span.lacks_calls << NOTE_LACKS_CALLS;
    }
    if (!span.is_open || !e->format->end_of_text)
        return ORTHIC_OK;
    shape->notes |= 1u << NOTE_END_APPENDED;
    return append_end(e, &span, error);
}

/* Only the first message of each role is checked for being left out by the template. */
static orthic_status take_notes(chat_encoder *e, const chat *conversation, chat_shape *shape,
                                orthic_error *error) {
    unsigned seen = 0;
    shape->typed = e->finder.typed;
    shape->notes |= (unsigned)(shape->typed != NULL) << NOTE_TYPED_SPECIAL;
    for (size_t i = 0; i < json_array_size(conversation->messages); i++) {
        const json_t *message = json_array_get(conversation->messages, i);
        const chat_note note = has_role(message, "user") ? NOTE_LACKS_USER
                               : has_role(message, "system") || has_role(message, "developer")
                                   ? NOTE_LACKS_SYSTEM
                                   : NOTE_LACKS_RESULT;
        if (note == NOTE_LACKS_USER && json_is_text(json_object_get(message, "content"), ""))
            shape->notes |= 1u << NOTE_EMPTY_PROMPT;
        bool is_written;
        if (has_role(message, "assistant") || seen >> note & 1)
            continue;
        TRY(turn_is_written(&e->finder, i, &is_written, error));
        seen |= 1u << note, shape->notes |= (unsigned)!is_written << note;
    }
    if (!json_is_unset(json_object_get(conversation->variables, "tools")))
        shape->notes |= (unsigned)!e->finder.template->mentions_tools << NOTE_LACKS_TOOLS;
    return ORTHIC_OK;
}

static orthic_status measure(const chat_encoder *e, chat_shape *shape, orthic_error *error) {
    for (int64_t i = 0; i < token_count(e); i++) {
        if (!e->in_loss.data[i])
            continue;
        if (shape->first_length == 0)
            shape->first_length = i;
        shape->whole_length = i;
        if (i <= e->max_length)
            shape->length = i + 1, shape->loss_count++;
    }
    if (e->keeps_tail && shape->whole_length <= e->max_length)
        shape->length = token_count(e);
    return shape->whole_length > 0
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA,
                      "its assistant's turns give no token, so nothing would be learned");
}

orthic_status chat_encode(chat_encoder *e, const chat *conversation, chat_shape *shape,
                          orthic_error *error) {
    const chat_template *template;
    *shape = (chat_shape){0};
    TRY(chat_format_choose(e->format, conversation->variables, &template, error));
    TRY(chat_template_fit(template, conversation->messages, error));
    TRY(turn_finder_start(&e->finder, template, conversation, error));
    TRY(encode_text(e, error));
    TRY(mask_turns(e, conversation, shape, error));
    TRY(take_notes(e, conversation, shape, error));
    return measure(e, shape, error);
}
