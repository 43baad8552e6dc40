/* Renders for tests/python/test_templates.py. Each line of the input is a JSON array: a template,
 * then objects of variables. Each object gets a line of output: {"text": ...} or {"error": ...}. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/text.h"
#include "template/template.h"

static void answer(const char *key, const char *text, int64_t count) {
    json_t *line = json_pack("{ss%}", key, text, (size_t)count);
    if (!line || json_dumpf(line, stdout, JSON_ENSURE_ASCII) != 0 || putchar('\n') == EOF)
        abort();
    json_decref(line);
}

static void render_all(const json_t *request) {
    const json_t *source = json_array_get(request, 0);
    jinja_template *parsed;
    byte_buffer text = {0};
    orthic_error error;
    template_parse(json_string_value(source), (int64_t)json_string_length(source), &parsed, &error);
    for (size_t i = 1; i < json_array_size(request); i++) {
        if (parsed && !template_render(parsed, json_array_get(request, i), &text, &error))
            answer("text", text.data, text.count);
        else
            answer("error", error.message,
                   utf8_valid_length(error.message, (int64_t)strlen(error.message)));
    }
    template_destroy(parsed);
    free(text.data);
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL);
        if (!request)
            abort();
        render_all(request);
        json_decref(request);
    }
    free(line);
    return 0;
}
