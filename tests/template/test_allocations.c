/* Each allocation fails in turn. The sanitizers' build finds the leaks. */
#include <stdlib.h>
#include <string.h>

#include "support/folders.h"
#include "template/template.h"

#ifndef __APPLE__ /* whose linker cannot wrap a function */
static int64_t until_failure = -1;

// NOLINTBEGIN(misc-use-internal-linkage): the linker looks for these
#define WRAP(name, parameters, arguments) \
    void *__real_##name parameters;       \
    void *__wrap_##name parameters;       \
    void *__wrap_##name parameters { return until_failure-- == 0 ? NULL : __real_##name arguments; }
WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, (void *old, size_t bytes), (old, bytes))
// NOLINTEND(misc-use-internal-linkage)

static void fail_each_allocation(const char *path) {
    json_t *variables = json_pack("{s[{ssss}{sss[{s{si}}]}]ssss}", "messages", "role", "user",
                                  "content", "Well?", "role", "assistant", "tool_calls", "function",
                                  "x", 1, "bos_token", "<s>", "source", "text");
    size_t count;
    const char *source = read_bytes(path, &count);
    int64_t failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        jinja_template *parsed;
        byte_buffer text = {0};
        until_failure = failures;
        orthic_status status = template_parse(source, (int64_t)count, &parsed, &error);
        status = status ? status : template_render(parsed, variables, &text, &error);
        has_failed = until_failure < 0;
        until_failure = -1;
        assert_int_equal(status, has_failed ? ORTHIC_NO_MEMORY : ORTHIC_OK);
        assert_int_equal(text.count == 0, has_failed);
        template_destroy(parsed);
        free(text.data);
    }
    assert_true(failures > 5);
    json_decref(variables);
}

TEST(a_failed_allocation_is_reported) {
    fail_each_allocation(SOURCE_FOLDER "/tests/template/seeds/conversation.jinja");
    fail_each_allocation(SOURCE_FOLDER "/tests/template/seeds/values.jinja");
}
#endif
