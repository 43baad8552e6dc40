/* Ollama's templates are Go's, not Jinja. So the model's template is rendered with a mark for each
 * message, and what stands between two marks becomes a string of Go. */
#include "export/modelfile.h"

#include "template/text/unicode.h"

#define MARK "q7Zmessage9Xk"

enum { TURNS = 5 };

/* What stands before each message, and after the last. */
typedef struct {
    byte_buffer text;
    const char *starts[TURNS + 1];
    int64_t lengths[TURNS + 1];
    bool is_whole; /* the template wrote each message once */
} gaps;

/* After any system message come `turns` marks, from the user and the assistant in turn. */
static json_t *marked_messages(const chat_template *template, const char *system, int turns) {
    json_t *messages = json_array();
    if (*system)
        messages = chat_template_append(template, messages, "system", system);
    for (int i = 0; i < turns; i++)
        messages = chat_template_append(template, messages, i % 2 ? "assistant" : "user", MARK);
    return messages;
}

static orthic_status find_gaps(const chat_template *template, const char *system, int turns,
                               gaps *found, orthic_error *error) {
    const int marks = turns + (strcmp(system, MARK) == 0);
    const orthic_status status = chat_template_render(
        template, NULL, marked_messages(template, system, turns), true, &found->text, error);
    if (status != ORTHIC_OK)
        return status == ORTHIC_BAD_DATA ? ORTHIC_OK : status;
    const char *at = found->text.data;
    for (int i = 0; i <= marks; i++) {
        const char *mark = strstr(at, MARK);
        if ((mark != NULL) != (i < marks))
            return ORTHIC_OK;
        found->starts[i] = at, found->lengths[i] = mark ? mark - at : (int64_t)strlen(at);
        at = mark ? mark + strlen(MARK) : at;
    }
    found->is_whole = true;
    return ORTHIC_OK;
}

static bool are_same(const gaps *g, int a, int b) {
    return g->lengths[a] == g->lengths[b] &&
           memcmp(g->starts[a], g->starts[b], (size_t)g->lengths[a]) == 0;
}

/* Ollama puts the tokenizer's start of text before the prompt itself. */
static void drop_start_of_text(const text_tokenizer *tokenizer, gaps *g) {
    const added_token *token =
        g->is_whole ? tokenizer_special_at(tokenizer, g->starts[0], g->lengths[0]) : NULL;
    if (token && tokenizer->before.count > 0 && token->id == tokenizer->before.ids[0])
        g->starts[0] += token->length, g->lengths[0] -= token->length;
}

/* `before`, and then the gap as a string of Go. It has no quote, which could end the template, and
 * no unprintable character, such as a no-break space, which Ollama's parser would drop. */
static orthic_status append_gap(byte_buffer *text, const char *before, const gaps *g, int index,
                                orthic_error *error) {
    TRY(buffer_append_text(text, before, error));
    TRY(buffer_append_text(text, "{{ \"", error));
    for (const char *at = g->starts[index], *end = at + g->lengths[index]; at < end;) {
        const char *start = at;
        const uint32_t code = next_code_point(&at, end);
        char escape[12];
        snprintf(escape, sizeof escape, code < 0x80 ? "\\x%02x" : "\\U%08x", (unsigned)code);
        if (code != '"' && code != '\\' && unicode_is_assigned(code) && unicode_is_printable(code))
            TRY(buffer_append(text, start, at - start, error));
        else
            TRY(buffer_append_text(text, code == '\n' ? "\\n" : escape, error));
    }
    return buffer_append_text(text, "\" }}", error);
}

/* `plain` is of five turns, and `with_system` of a system message and one turn. */
static orthic_status append_template(byte_buffer *text, const gaps *plain, const gaps *with_system,
                                     orthic_error *error) {
    TRY(buffer_append_text(text, "TEMPLATE \"\"\"{{ $last := \"none\" }}\n{{- range .Messages }}\n",
                           error));
    if (!with_system->is_whole)
        TRY(buffer_append_text(text, "{{- if eq .Role \"system\" }}{{ continue }}{{ end }}\n",
                               error));
    TRY(append_gap(text, "{{- if eq .Role \"assistant\" }}", plain, 1, error));
    if (with_system->is_whole) {
        TRY(append_gap(text, "\n{{- else if eq .Role \"system\" }}", with_system, 0, error));
        TRY(append_gap(text, "\n{{- else if eq $last \"system\" }}", with_system, 1, error));
    }
    TRY(append_gap(text, "\n{{- else if eq $last \"none\" }}", plain, 0, error));
    TRY(append_gap(text, "\n{{- else }}", plain, 2, error));
    TRY(append_gap(text,
                   "\n{{- end }}{{ .Content }}{{ $last = .Role }}\n{{- end }}\n"
                   "{{- if ne $last \"assistant\" }}",
                   plain, TURNS, error));
    return buffer_append_text(text, "{{ end }}\"\"\"\n", error);
}

static orthic_status translate(const modelfile_request *r, byte_buffer *text, bool *has_template,
                               orthic_error *error) {
    gaps plain = {0}, with_system = {0};
    orthic_status status = find_gaps(r->template, r->system_prompt, TURNS, &plain, error);
    if (status == ORTHIC_OK)
        status = find_gaps(r->template, MARK, 1, &with_system, error);
    *has_template = plain.is_whole && are_same(&plain, 1, 3) && are_same(&plain, 2, 4);
    drop_start_of_text(r->tokenizer, &plain);
    drop_start_of_text(r->tokenizer, &with_system);
    if (status == ORTHIC_OK && *has_template)
        status = append_template(text, &plain, &with_system, error);
    free(plain.text.data);
    free(with_system.text.data);
    return status;
}

/* A Modelfile has no escapes, so a text with a quote is left out. */
static orthic_status append_stop(byte_buffer *text, const char *stop, orthic_error *error) {
    if (!*stop || strchr(stop, '"'))
        return ORTHIC_OK;
    TRY(buffer_append_text(text, "PARAMETER stop \"", error));
    TRY(buffer_append_text(text, stop, error));
    return buffer_append_text(text, "\"\n", error);
}

orthic_status modelfile_text(const modelfile_request *r, byte_buffer *text, bool *has_template,
                             orthic_error *error) {
    const bool needs_quotes = strchr(r->gguf_name, ' ');
    TRY(buffer_append_text(text, needs_quotes ? "FROM \"./" : "FROM ./", error));
    TRY(buffer_append_text(text, r->gguf_name, error));
    TRY(buffer_append_text(text, needs_quotes ? "\"\n" : "\n", error));
    *has_template = false;
    if (r->template)
        TRY(translate(r, text, has_template, error));
    for (int64_t i = 0; i < r->stop_count; i++) {
        const added_token *token = tokenizer_added(r->tokenizer, r->stop_ids[i]);
        TRY(append_stop(text, token ? token->text : "", error));
    }
    if (r->closing && closing_has_text(r->closing))
        TRY(append_stop(text, r->closing->text, error));
    /* As `generate` answers. Ollama's own defaults would draw at random, with a penalty. */
    return buffer_append_text(text, "PARAMETER temperature 0\nPARAMETER repeat_penalty 1\n", error);
}
