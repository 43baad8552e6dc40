#include "data/chat/template_sources.h"

#include <stdlib.h>
#include <string.h>

void template_sources_free(template_sources *sources) {
    free(sources->plain.data);
    free(sources->tool_use.data);
}

static orthic_status take_named(const char *name, const json_t *text, template_sources *sources,
                                orthic_error *error) {
    if (!name || !json_is_string(text))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its chat_template must be a string, or templates that each have a name");
    byte_buffer *target = strcmp(name, "default") == 0    ? &sources->plain
                          : strcmp(name, "tool_use") == 0 ? &sources->tool_use
                                                          : NULL;
    if (!target)
        return ORTHIC_OK;
    target->count = 0;
    return tokenizer_json_unescape(json_string_value(text), target, error);
}

static orthic_status take_value(json_t *value, template_sources *sources, orthic_error *error) {
    const char *name;
    json_t *member;
    size_t index;
    if (!json_is_object(value) && !json_is_array(value))
        return take_named("default", value, sources, error);
    json_object_foreach (value, name, member)
        TRY(take_named(name, member, sources, error));
    json_array_foreach (value, index, member)
        TRY(take_named(json_string_value(json_object_get(member, "name")),
                       json_object_get(member, "template"), sources, error));
    return sources->plain.data || sources->tool_use.data
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA,
                      "none of its chat templates is called 'default'; save the one to use as "
                      "chat_template.jinja");
}

static orthic_status take_from_json(const tokenizer_files *files, int which,
                                    template_sources *sources, orthic_error *error) {
    const path_text path = path_beside(files->path.text, tokenizer_file_names[which]);
    json_t *object;
    TRY(tokenizer_json_parse(path.text, &files->texts[which], &object, error));
    json_t *value = json_object_get(object, "chat_template");
    orthic_status status = ORTHIC_OK;
    if (!json_is_unset(value)) {
        sources->file = tokenizer_file_names[which];
        status = error_prefix(error, take_value(value, sources, error), "%s: ", path.text);
    }
    json_decref(object);
    return status;
}

/* The options already hold any additional_chat_templates. Only processors read chat_template.json,
 * so it comes last. */
orthic_status template_sources_read(const tokenizer_files *files, template_sources *sources,
                                    orthic_error *error) {
    const byte_buffer *own = &files->texts[FILE_OF_CHAT_TEMPLATE];
    if (own->data) {
        sources->file = tokenizer_file_names[FILE_OF_CHAT_TEMPLATE];
        return buffer_append(&sources->plain, own->data, own->count, error);
    }
    TRY(take_from_json(files, FILE_OF_OPTIONS, sources, error));
    return sources->file ? ORTHIC_OK
                         : take_from_json(files, FILE_OF_PROCESSOR_TEMPLATE, sources, error);
}

/* A token is written out, since no file need give it a name such as eos_token. */
static orthic_status append_token(byte_buffer *text, const added_token *token,
                                  orthic_error *error) {
    for (int64_t i = 0; token && i < token->length; i++) {
        const unsigned char byte = (unsigned char)token->bytes[i];
        char escaped[8];
        snprintf(escaped, sizeof escaped,
                 byte < ' ' || byte == '"' || byte == '\\' ? "\\x%02x" : "%c", byte);
        TRY(buffer_append_text(text, escaped, error));
    }
    return ORTHIC_OK;
}

orthic_status template_write_default(const text_tokenizer *tokenizer, const added_token *end,
                                     byte_buffer *text, orthic_error *error) {
    TRY(buffer_append_text(text, "{{- \"", error));
    for (int i = 0; tokenizer && i < tokenizer->before.count; i++)
        TRY(append_token(text, tokenizer_added(tokenizer, tokenizer->before.ids[i]), error));
    TRY(buffer_append_text(
        text,
        "\" }}\n"
        "{%- if tools %}\n"
        "    {{- \"Tools:\\n\" + tools | tojson + \"\\n\\n\" }}\n"
        "{%- endif %}\n"
        "{%- for message in messages %}\n"
        "    {{- message.role | capitalize + \":\\n\" }}\n"
        "    {%- if message.content is string %}\n"
        "        {{- message.content }}\n"
        "    {%- elif message.content is defined and message.content is not none %}\n"
        "        {{- message.content | tojson }}\n"
        "    {%- endif %}\n"
        "    {%- for call in message.tool_calls or [] %}\n"
        "        {%- set function = call.function or call %}\n"
        "        {{- \"\\n\" if message.content or not loop.first else \"\" }}\n"
        "        {{- \"Call: \" + function.name + \" \" + (function.arguments or {}) | tojson }}\n"
        "    {%- endfor %}\n"
        "    {{- \"",
        error));
    TRY(append_token(text, end, error));
    return buffer_append_text(text,
                              "\" if message.role == \"assistant\" else \"\" }}\n"
                              "    {{- \"\\n\\n\" }}\n"
                              "{%- endfor %}\n"
                              "{%- if add_generation_prompt %}\n"
                              "    {{- \"Assistant:\\n\" }}\n"
                              "{%- endif %}\n",
                              error);
}
