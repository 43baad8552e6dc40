#include "data/chat/template_probe.h"

#include <ctype.h>

#define ARGUMENTS "{\"key\":\"value\"}"

static const char *const probe_texts[] = {"probe0q", "probe1a", "probe2q", "probe3a"};

typedef struct {
    chat_template *template;
    json_t *variables;
    byte_buffer strings, parts; /* renderings */
} probe;

/* The first `count` texts, in turns. NULL without memory. */
static json_t *exchange(int count, bool as_parts) {
    json_t *messages = json_array();
    for (int i = 0; i < count; i++)
        messages = chat_template_append(&(chat_template){.needs_parts = as_parts}, messages,
                                        i % 2 ? "assistant" : "user", probe_texts[i]);
    return messages;
}

/* A refusal gives an empty text. */
static orthic_status try_render(const probe *p, json_t *messages, byte_buffer *text,
                                orthic_error *error) {
    const orthic_status status =
        chat_template_render(p->template, p->variables, messages, false, text, error);
    if (status != ORTHIC_BAD_DATA)
        return status;
    text->count = 0;
    return buffer_append(text, "", 0, error);
}

static orthic_status probe_parts(probe *p, orthic_error *error) {
    TRY(try_render(p, exchange(2, false), &p->strings, error));
    TRY(try_render(p, exchange(2, true), &p->parts, error));
    const bool writes_strings = strstr(p->strings.data, probe_texts[1]),
               writes_parts = strstr(p->parts.data, probe_texts[1]);
    p->template->needs_parts = writes_parts && !writes_strings;
    p->template->takes_parts = writes_parts && strcmp(p->strings.data, p->parts.data) == 0;
    return ORTHIC_OK;
}

static orthic_status probe_arguments(probe *p, orthic_error *error) {
    json_t *messages = exchange(1, p->template->needs_parts);
    if (json_array_append_new(
            messages, json_pack("{ss so s[{ss ss s{ss ss}}]}", "role", "assistant", "content",
                                chat_template_content(p->template, json_string("")), "tool_calls",
                                "type", "function", "id", "123456789", "function", "name", "probe",
                                "arguments", ARGUMENTS)))
        json_decref(messages), messages = NULL;
    TRY(try_render(p, messages, &p->strings, error));
    p->template->takes_argument_strings = strstr(p->strings.data, ARGUMENTS);
    return ORTHIC_OK;
}

/* Some templates close the text with one special token, and then the turn with another: the
 * end-of-text token, or the one with which a whole conversation ends after `last_count` bytes.
 * Returns the length through that, or 0. */
static int64_t length_through_end(const text_tokenizer *tokenizer, const char *text, int64_t count,
                                  int64_t last_count, const added_token **end) {
    const added_token *token;
    for (int64_t at = 0; (token = tokenizer_special_at(tokenizer, text + at, count - at));
         at += token->length)
        if (token->id == tokenizer->end_of_text || at + token->length == last_count) {
            *end = token;
            return at + token->length;
        }
    return 0;
}

/* Without a special token, a turn ends with a first word or tag, or else with white space. */
static int64_t length_of_text_closing(const char *text, int64_t count) {
    if (is_blank(text, count))
        return count;
    int64_t length = (int64_t)strspn(text, " \t\r\n");
    while (length < count && !isspace((unsigned char)text[length]))
        if (text[length++] == '>')
            break;
    return length;
}

/* `between` follows an answer up to the next question, and `after` follows the last answer. */
static void take_closing(chat_template *self, const char *between, int64_t count,
                         const char *after) {
    const int64_t shared = common_prefix(between, count, after, (int64_t)strlen(after));
    int64_t start, length = length_of_text_closing(between, shared);
    const added_token *token = first_special(self, between, count, &start);
    if (token && (start + token->length <= shared || is_blank(between, start))) {
        const int64_t run = length_through_end(self->tokenizer, between + start, count - start,
                                               after[shared] ? 0 : shared - start, &token);
        length = start + (run > 0 ? run : token->length);
    } else {
        token = NULL;
    }
    if (length >= (int64_t)sizeof self->closing.text)
        return;
    memcpy(self->closing.text, between, (size_t)length);
    self->closing.length = length, self->closing.token = token;
}

static const char *text_after(const byte_buffer *text, const char *mark) {
    const char *found = strstr(text->data, mark);
    return found ? found + strlen(mark) : NULL;
}

static orthic_status probe_closing(probe *p, orthic_error *error) {
    TRY(try_render(p, exchange(4, p->template->needs_parts), &p->strings, error));
    const char *between = text_after(&p->strings, probe_texts[1]),
               *next = between ? strstr(between, probe_texts[2]) : NULL,
               *after = text_after(&p->strings, probe_texts[3]);
    if (next && after)
        take_closing(p->template, between, next - between, after);
    return ORTHIC_OK;
}

orthic_status template_probe(chat_template *self, bool with_tools, orthic_error *error) {
    probe p = {.template = self};
    if (with_tools)
        p.variables = json_pack("{s[{ss s{ss ss s{ss s{} s[]}}}]}", "tools", "type", "function",
                                "function", "name", "probe", "description", "", "parameters",
                                "type", "object", "properties", "required");
    orthic_status status = chat_check_memory(with_tools && !p.variables, error);
    if (status == ORTHIC_OK)
        status = probe_parts(&p, error);
    if (status == ORTHIC_OK)
        status = probe_arguments(&p, error);
    if (status == ORTHIC_OK)
        status = probe_closing(&p, error);
    json_decref(p.variables);
    free(p.strings.data);
    free(p.parts.data);
    return status;
}
