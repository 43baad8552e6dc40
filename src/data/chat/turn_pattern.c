#include "data/chat/turn_pattern.h"

#define QUESTION "probe2q"
#define ANSWER "probe3a"

enum { LEAST_MESSAGES = 16 }; /* with fewer, the sample costs more than it saves */

void turn_pattern_free(turn_pattern *p) { turn_finder_free(&p->sample); }

/* Up to three exchanges, after any system message. The tabs show whether the template trims. NULL
 * without memory. */
static json_t *sample_messages(const turn_finder *whole, int count) {
    static const char *const texts[] = {"q", "a", "\t" QUESTION "\t", "\t" ANSWER "\t", "q", "a"};
    json_t *first = json_array_get(whole->conversation->messages, 0),
           *messages = has_role(first, "system") ? json_pack("[O]", first) : json_array();
    for (int i = 0; i < count; i++)
        messages =
            chat_template_append(whole->template, messages, i % 2 ? "assistant" : "user", texts[i]);
    return messages;
}

/* Sets the two gaps from `gap` on: [start, end) of the sample, without the message's text. */
static bool split_around(turn_pattern *p, int gap, const char *word, int64_t start, int64_t end,
                         bool *trims) {
    const char *text = p->sample.text.data,
               *found = memmem(text + start, (size_t)(end - start), word, strlen(word));
    if (!found)
        return false;
    const int64_t first = found - text, last = first + (int64_t)strlen(word);
    *trims = first == start || last == end || text[first - 1] != '\t' || text[last] != '\t';
    p->gaps[gap].start = start, p->gaps[gap].end = first - !*trims;
    p->gaps[gap + 1].start = last + !*trims, p->gaps[gap + 1].end = end;
    return true;
}

static orthic_status read_sample(turn_pattern *p, const turn_finder *whole, const chat *sample,
                                 orthic_error *error) {
    const size_t answer = json_array_size(sample->messages) - 3;
    turn_span before, *span = &p->sample_span;
    TRY(turn_finder_start(&p->sample, whole->template, sample, error));
    TRY(turn_find(&p->sample, answer - 2, &before, error));
    TRY(turn_find(&p->sample, answer, span, error));
    if (before.end > span->start ||
        !split_around(p, 0, QUESTION, before.end, span->start, &p->trims_question) ||
        !split_around(p, 2, ANSWER, span->start, span->end, &p->trims_answer))
        return ORTHIC_OK;
    byte_buffer *prompt = &p->sample.trials[0];
    TRY(chat_template_render(whole->template, sample->variables, sample_messages(whole, 3), true,
                             prompt, error));
    const char *question = strstr(prompt->data, QUESTION);
    const int64_t to_answer = p->gaps[2].end - p->gaps[0].end - !p->trims_question;
    p->prompt_byte = question && (int64_t)strlen(question) > to_answer ? question[to_answer] : '\0';
    p->is_usable = question != NULL;
    return ORTHIC_OK;
}

orthic_status turn_pattern_start(turn_pattern *p, const turn_finder *whole, orthic_error *error) {
    p->is_usable = false, p->known_index = SIZE_MAX;
    if (json_array_size(whole->conversation->messages) < LEAST_MESSAGES)
        return ORTHIC_OK;
    const chat sample = {.messages = sample_messages(whole, 6),
                         .variables = whole->conversation->variables};
    TRY(chat_check_memory(!sample.messages, error));
    const orthic_status status = read_sample(p, whole, &sample, error);
    json_decref(sample.messages);
    return status == ORTHIC_BAD_DATA ? ORTHIC_OK : status;
}

/* Each moves `at` past those bytes, if the rendering has them there. */
static bool skip_bytes(const byte_buffer *text, int64_t *at, const char *bytes, int64_t count) {
    if (count > text->count - *at || memcmp(text->data + *at, bytes, (size_t)count) != 0)
        return false;
    *at += count;
    return true;
}

static bool skip_gap(const turn_pattern *p, int gap, const byte_buffer *text, int64_t *at) {
    return skip_bytes(text, at, p->sample.text.data + p->gaps[gap].start,
                      p->gaps[gap].end - p->gaps[gap].start);
}

static bool skip_content(const json_t *message, bool trims, const byte_buffer *text, int64_t *at) {
    const json_t *content = json_object_get(message, "content");
    if (json_array_size(content) == 1)
        content = json_object_get(json_array_get(content, 0), "text");
    if (!json_is_string(content) || json_object_get(message, "tool_calls"))
        return false;
    const char *start = json_string_value(content), *end = start + json_string_length(content);
    while (trims && start < end && is_blank(start, 1))
        start++;
    while (trims && start < end && is_blank(end - 1, 1))
        end--;
    return skip_bytes(text, at, start, end - start);
}

/* Moves the known turn on by one exchange, if that follows the pattern. */
static bool advance(turn_pattern *p, const turn_finder *whole) {
    const json_t *messages = whole->conversation->messages,
                 *question = json_array_get(messages, p->known_index + 1),
                 *answer = json_array_get(messages, p->known_index + 2);
    const byte_buffer *text = &whole->text;
    turn_span next = p->sample_span;
    next.start = p->known.end;
    if (!has_role(question, "user") || !has_role(answer, "assistant") ||
        !skip_gap(p, 0, text, &next.start) ||
        !skip_content(question, p->trims_question, text, &next.start) ||
        !skip_gap(p, 1, text, &next.start))
        return false;
    next.end = next.start;
    if (!skip_gap(p, 2, text, &next.end) || text->data[next.end] == p->prompt_byte ||
        !skip_content(answer, p->trims_answer, text, &next.end) || !skip_gap(p, 3, text, &next.end))
        return false;
    p->known = next, p->known_index += 2;
    return true;
}

orthic_status turn_pattern_find(turn_pattern *p, turn_finder *whole, size_t index, turn_span *span,
                                orthic_error *error) {
    /* Templates often treat the last message apart. */
    bool follows = p->is_usable && index + 1 < json_array_size(whole->conversation->messages);
    while (follows && p->known_index < index)
        follows = advance(p, whole);
    if (p->known_index != index)
        TRY(turn_find(whole, index, &p->known, error));
    *span = p->known, p->known_index = index;
    return ORTHIC_OK;
}
