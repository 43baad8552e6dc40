#include "data/chat/turns.h"

typedef struct {
    const char *data; /* NULL for none */
    int64_t count;
} text_view;

static text_view view_of(const byte_buffer *text) {
    return (text_view){.data = text->data, .count = text->count};
}

static text_view view_from(text_view text, int64_t start) {
    return (text_view){.data = text.data + start, .count = text.count - start};
}

static int64_t shared_length(text_view a, text_view b) {
    return common_prefix(a.data, a.count, b.data, b.count);
}

static const char *find(text_view text, const char *part, int64_t count) {
    return memmem(text.data, (size_t)text.count, part, (size_t)count);
}

static text_view after_last(const byte_buffer *text, const short_text *mark) {
    const int64_t length = (int64_t)strlen(mark->text);
    text_view rest = {0};
    for (const char *at; (at = find(rest.data ? rest : view_of(text), mark->text, length));)
        rest = view_from(view_of(text), at + length - text->data);
    return rest;
}

void turn_finder_free(turn_finder *f) {
    free(f->text.data);
    free(f->trials[0].data);
    free(f->trials[1].data);
}

static void find_typed_tokens(turn_finder *f) {
    f->typed = typed_special(f->template, f->conversation->variables);
    if (!f->typed)
        f->typed = typed_special(f->template, f->conversation->messages);
}

orthic_status turn_finder_start(turn_finder *f, const chat_template *template,
                                const chat *conversation, orthic_error *error) {
    enum { MAX_TRIES = 16 };
    f->template = template, f->conversation = conversation;
    find_typed_tokens(f);
    TRY(chat_template_render(template, conversation->variables, json_incref(conversation->messages),
                             false, &f->text, error));
    for (int i = 0; i < MAX_TRIES; i++) {
        snprintf(f->mark.text, sizeof f->mark.text, "qz7mark%dtext", i);
        snprintf(f->call_mark.text, sizeof f->call_mark.text, "qz7mark%dcall", i);
        if (!after_last(&f->text, &f->mark).data && !after_last(&f->text, &f->call_mark).data)
            return ORTHIC_OK;
    }
    return FAIL(error, ORTHIC_BAD_DATA, "it holds every mark by which turns are found, such as %s",
                f->mark.text);
}

static json_t *message_at(const turn_finder *f, size_t index) {
    return json_array_get(f->conversation->messages, index);
}

static size_t message_count(const turn_finder *f) {
    return json_array_size(f->conversation->messages);
}

/* Another message in the place of one. */
typedef struct {
    size_t index;
    json_t *message; /* NULL for no change */
} replacement;

/* Renders the first `count` messages. */
static orthic_status render(turn_finder *f, size_t count, replacement change, bool with_prompt,
                            byte_buffer *text, orthic_error *error) {
    json_t *messages = json_array();
    for (size_t i = 0; messages && i < count; i++)
        if (json_array_append(messages, change.message && i == change.index ? change.message
                                                                            : message_at(f, i)))
            json_decref(messages), messages = NULL;
    return chat_template_render(f->template, f->conversation->variables, messages, with_prompt,
                                text, error);
}

static bool has_content(const json_t *message) {
    const json_t *content = json_object_get(message, "content");
    const json_t *part = json_object_get(json_array_get(content, 0), "text");
    return json_string_length(part ? part : content) > 0 || json_array_size(content) > 1;
}

/* These return nonzero without memory. */
static int mark_content(const turn_finder *f, json_t *message) {
    return json_object_set_new(message, "content",
                               chat_template_content(f->template, json_string(f->mark.text)));
}

static int mark_arguments(const turn_finder *f, json_t *message) {
    json_t *calls = json_object_get(message, "tool_calls"),
           *function = function_of_call(json_array_get(calls, json_array_size(calls) - 1));
    return json_object_set_new(function, "arguments",
                               json_is_string(json_object_get(function, "arguments"))
                                   ? json_sprintf("{\"key\": \"%s\"}", f->call_mark.text)
                                   : json_pack("{ss}", "key", f->call_mark.text));
}

/* A copy with the mark as its content. With `marks_calls`, its last tool call gets the other mark,
 * and an empty content beside that stays, since templates treat it apart. */
static orthic_status mark_message(const turn_finder *f, size_t index, bool marks_calls,
                                  replacement *change, orthic_error *error) {
    json_t *message = json_deep_copy(message_at(f, index));
    *change = (replacement){.index = index, .message = message};
    const bool has_calls = marks_calls && json_object_get(message, "tool_calls");
    return chat_check_memory(!message || (has_calls && mark_arguments(f, message)) ||
                                 ((!has_calls || has_content(message)) && mark_content(f, message)),
                             error);
}

static orthic_status refuse(const char *part, orthic_error *error) {
    return FAIL(error, ORTHIC_BAD_DATA,
                "the chat template writes it in a way that leaves its %s in doubt", part);
}

/* Where `rest` starts, if the true rendering ends with it; or -1. */
static int64_t place_of_suffix(const turn_finder *f, text_view rest) {
    const int64_t start = f->text.count - rest.count;
    return start >= 0 && memcmp(f->text.data + start, rest.data, (size_t)rest.count) == 0 ? start
                                                                                          : -1;
}

/* For a template that rewrites what came before, or whose generation prompt opens something that
 * this turn lacks, such as <think>. The message before the turn is the marked one. */
static orthic_status find_start_after(turn_finder *f, replacement before, int64_t *start,
                                      orthic_error *error) {
    TRY(render(f, before.index + 1, before, true, &f->trials[0], error));
    TRY(render(f, message_count(f), before, false, &f->trials[1], error));
    const text_view lead = after_last(&f->trials[0], &f->mark),
                    rest = after_last(&f->trials[1], &f->mark);
    if (!lead.data || !rest.data)
        return refuse("start", error);
    int64_t length = shared_length(lead, rest);
    const bool is_partial = length < lead.count;
    while (is_partial && length > 0 && !strchr("\n >]:", lead.data[length - 1]))
        length--; /* the <t of <tool_call> is not that of <think> */
    *start = place_of_suffix(f, view_from(rest, length));
    if (is_partial) { /* some of the generation prompt itself must be there */
        TRY(render(f, before.index + 1, before, false, &f->trials[1], error));
        if (length <= shared_length(lead, after_last(&f->trials[1], &f->mark)))
            *start = -1;
    }
    return *start >= 0 ? ORTHIC_OK : refuse("start", error);
}

/* No generation prompt is rendered for an empty conversation, so the content's place counts. */
static orthic_status find_first_start(turn_finder *f, replacement own, int64_t *start,
                                      orthic_error *error) {
    TRY(render(f, message_count(f), own, false, &f->trials[0], error));
    const char *mark = find(view_of(&f->trials[0]), f->mark.text, (int64_t)strlen(f->mark.text));
    *start = mark ? mark - f->trials[0].data : -1;
    return mark && shared_length(view_of(&f->trials[0]), view_of(&f->text)) >= *start
               ? ORTHIC_OK
               : refuse("start", error);
}

static orthic_status find_start(turn_finder *f, size_t index, int64_t *start, orthic_error *error) {
    if (index > 0) {
        TRY(render(f, index, (replacement){0}, true, &f->trials[0], error));
        *start = f->trials[0].count;
        if (shared_length(view_of(&f->trials[0]), view_of(&f->text)) == *start)
            return ORTHIC_OK;
    }
    replacement change;
    orthic_status status = mark_message(f, index > 0 ? index - 1 : 0, false, &change, error);
    if (status == ORTHIC_OK)
        status = index > 0 ? find_start_after(f, change, start, error)
                           : find_first_start(f, change, start, error);
    json_decref(change.message);
    return status;
}

/* The first `length` bytes of what follows a mark belong to the turn. -1 if that is not known. */
typedef struct {
    int64_t length;
    const added_token *token;
} turn_end;

/* Whether a special token just after the turn may be the next message's own text, and not the
 * template's. Blank messages are passed over. */
static bool opens_next_message(const turn_finder *f, size_t index, const added_token *token) {
    for (size_t i = index + 1; f->typed && i < message_count(f); i++) {
        const json_t *content = json_object_get(message_at(f, i), "content");
        const char *text = json_string_value(content);
        int64_t count = (int64_t)json_string_length(content), start;
        if (!text) /* parts, or calls alone */
            return typed_special(f->template, message_at(f, i)) == token;
        if (!is_blank(text, count))
            return first_special(f->template, text, count, &start) == token &&
                   is_blank(text, start);
    }
    return false;
}

static turn_end end_after_text(const turn_finder *f, size_t index, text_view rest) {
    const chat_template *template = f->template;
    const bool is_last = index + 1 == message_count(f);
    const turn_closing *usual = &template->closing;
    const bool is_usual =
        common_prefix(rest.data, rest.count, usual->text, usual->length) == usual->length;
    if (is_usual && usual->token)
        return (turn_end){.length = usual->length, .token = usual->token};
    int64_t start;
    const added_token *token = first_special(template, rest.data, rest.count, &start);
    if (token && (is_last || (is_blank(rest.data, start) && !opens_next_message(f, index, token))))
        return (turn_end){.length = start + token->length, .token = token};
    return (turn_end){.length = is_usual                                     ? usual->length
                                : is_last && is_blank(rest.data, rest.count) ? 0
                                                                             : -1};
}

/* The first `own` bytes of `rest` are there too if the conversation ends with this turn. Other
 * special tokens than the usual one may close a call, or its turn. */
static turn_end end_after_call(const turn_finder *f, size_t index, text_view rest, int64_t own) {
    const chat_template *template = f->template;
    const turn_closing *usual = &template->closing;
    turn_end end = {.length = own};
    const added_token *token;
    for (int64_t at = 0, start; (token = first_special(template, rest.data + at, own - at, &start));
         at = end.length) {
        end = (turn_end){.length = at + start + token->length, .token = token};
        if (token == usual->token)
            break;
    }
    if (end.token)
        return end;
    const char *closing =
        is_blank(usual->text, usual->length)
            ? NULL
            : find((text_view){.data = rest.data, .count = own}, usual->text, usual->length);
    if (closing)
        return (turn_end){.length = closing + usual->length - rest.data};
    token = template->tokenizer
                ? tokenizer_special_at(template->tokenizer, rest.data + own, rest.count - own)
                : NULL;
    if (token && opens_next_message(f, index, token))
        token = NULL;
    return (turn_end){.length = own + (token ? token->length : 0), .token = token};
}

static orthic_status find_end(turn_finder *f, replacement own, turn_span *span,
                              orthic_error *error) {
    const bool is_last = own.index + 1 == message_count(f);
    TRY(render(f, message_count(f), own, false, &f->trials[0], error));
    const text_view after_text = after_last(&f->trials[0], &f->mark),
                    after_call = after_last(&f->trials[0], &f->call_mark);
    span->lacks_calls = json_object_get(own.message, "tool_calls") && !after_call.data;
    if (!after_text.data && !after_call.data)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the chat template leaves out its %s, so nothing of it would be learned",
                    span->lacks_calls ? "tool calls" : "content");
    const bool ends_with_call =
        after_call.data && (!after_text.data || after_call.count < after_text.count);
    const text_view rest = ends_with_call ? after_call : after_text;
    if (ends_with_call && !is_last)
        TRY(render(f, own.index + 1, own, false, &f->trials[1], error));
    const turn_end end =
        !ends_with_call ? end_after_text(f, own.index, rest)
        : is_last ? end_after_call(f, own.index, rest, rest.count)
                  : end_after_call(f, own.index, rest,
                                   shared_length(rest, after_last(&f->trials[1], &f->call_mark)));
    const int64_t token_length = end.token ? end.token->length : 0,
                  place = end.length < 0
                              ? -1
                              : place_of_suffix(f, view_from(rest, end.length - token_length));
    span->end = place + token_length, span->end_token = end.token;
    span->is_open = !end.token && is_blank(f->template->closing.text, f->template->closing.length);
    span->is_open |= !end.token && end.length == 0;
    return place >= 0 ? ORTHIC_OK : refuse("end", error);
}

orthic_status turn_find(turn_finder *f, size_t index, turn_span *span, orthic_error *error) {
    replacement own;
    orthic_status status = mark_message(f, index, true, &own, error);
    if (status == ORTHIC_OK)
        status = find_end(f, own, span, error);
    json_decref(own.message);
    TRY(status);
    TRY(find_start(f, index, &span->start, error));
    return span->start + (span->end_token ? span->end_token->length : 0) <= span->end
               ? ORTHIC_OK
               : refuse("place", error);
}

orthic_status turn_is_written(turn_finder *f, size_t index, bool *is_written, orthic_error *error) {
    enum { TELLING_BYTES = 24 }; /* a shorter text may be there by chance */
    const json_t *content = json_object_get(message_at(f, index), "content");
    *is_written =
        json_string_length(content) >= TELLING_BYTES &&
        find(view_of(&f->text), json_string_value(content), (int64_t)json_string_length(content));
    if (*is_written)
        return ORTHIC_OK;
    replacement own;
    orthic_status status = mark_message(f, index, false, &own, error);
    if (status == ORTHIC_OK)
        status = render(f, message_count(f), own, false, &f->trials[0], error);
    json_decref(own.message);
    /* A template that refuses the mark has looked at the content. */
    *is_written = status != ORTHIC_OK || after_last(&f->trials[0], &f->mark).data;
    return status == ORTHIC_BAD_DATA ? ORTHIC_OK : status;
}
