#include "template/template.h"

#include <stdlib.h>

#include "base/memory.h"
#include "template/render/execution.h"
#include "template/syntax/binding.h"
#include "template/syntax/statements.h"
#include "template/values/from_json.h"

enum { MIB = 1 << 20, LONGEST_SOURCE = MIB, LONGEST_SQUARED_LIST = 16384 };

struct jinja_template {
    runtime holder; /* of the tree's memory */
    node *root;
    int slot_count;
};

static orthic_status with_line(const runtime *r, orthic_status status) {
    if (status != ORTHIC_BAD_DATA)
        return status;
    return r->line > 0 ? error_prefix(r->error, status, "line %d of the chat template: ", r->line)
                       : error_prefix(r->error, status, "the chat template's input: ");
}

static orthic_status parse(jinja_template *parsed, const char *source, int64_t count) {
    parser p = {.r = &parsed->holder};
    TRY(tokenize(p.r, source, count, &p.at));
    TRY(parse_template(&p, &parsed->root));
    return bind_template(p.r, parsed->root, &parsed->slot_count);
}

orthic_status template_parse(const char *source, int64_t count, jinja_template **made,
                             orthic_error *error) {
    byte_buffer literal = {0};
    *made = NULL;
    if (count > LONGEST_SOURCE)
        return FAIL(error, ORTHIC_BAD_DATA, "the chat template exceeds the limit of %s",
                    bytes_text(LONGEST_SOURCE).text);
    jinja_template *parsed = calloc(1, sizeof *parsed);
    if (!parsed)
        return OUT_OF_MEMORY(error, sizeof *parsed, "a chat template");
    runtime *r = &parsed->holder;
    *r = (runtime){.most_steps = 20000000,
                   .most_memory = 64 * MIB,
                   .most_text = LONGEST_SOURCE,
                   .text = &literal,
                   .error = error};
    const orthic_status status = with_line(r, parse(parsed, source, count));
    free(literal.data);
    r->text = NULL, r->error = NULL;
    if (status == ORTHIC_OK)
        *made = parsed;
    else
        template_destroy(parsed);
    return status;
}

void template_destroy(jinja_template *parsed) {
    if (parsed)
        runtime_free(&parsed->holder);
    free(parsed);
}

static int64_t allowance(int64_t base, int64_t per_value, int64_t per_byte,
                         const input_size *size) {
    return size_add(
        base, size_add(size_mul(per_value, size->values), size_mul(per_byte, size->string_bytes)));
}

static orthic_status render(runtime *r, const jinja_template *parsed, const json_t *variables) {
    input_size size = {0};
    value dict;
    TRY(buffer_append(r->text, "", 0, r->error));
    TRY(value_from_json(r, variables, &size, &dict));
    /* Some templates search the whole conversation at each turn. */
    const int64_t turns = min_i64(size.longest_list, LONGEST_SQUARED_LIST);
    r->steps = r->allocated = 0;
    r->most_steps = allowance(4000000 + 16 * turns * turns, 1000, 32, &size);
    r->most_memory = allowance(64 * MIB, 4096, 32, &size);
    r->most_text = allowance(16 * MIB, 1024, 16, &size);
    return execute_template(r, parsed->root, parsed->slot_count, dict);
}

orthic_status template_render(const jinja_template *parsed, const json_t *variables,
                              byte_buffer *text, orthic_error *error) {
    runtime r = {.most_steps = INT64_MAX, .most_memory = INT64_MAX, .text = text, .error = error};
    text->count = 0;
    const orthic_status status =
        json_is_object(variables)
            ? with_line(&r, render(&r, parsed, variables))
            : FAIL(error, ORTHIC_INVALID, "a chat template's variables must be an object");
    runtime_free(&r);
    if (status != ORTHIC_OK && text->data)
        text->data[text->count = 0] = '\0';
    return status;
}
