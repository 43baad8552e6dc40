#include "support/harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/arrays.h"

orthic_context *context, *single;
orthic_error error;

typedef struct {
    struct CMUnitTest tests[64];
    size_t count;
} test_list;

static test_list all_tests, kernel_tests;

void add_test(struct CMUnitTest test, bool every_isa) {
    assert_true(all_tests.count < COUNT_OF(all_tests.tests));
    all_tests.tests[all_tests.count++] = test;
    if (every_isa)
        kernel_tests.tests[kernel_tests.count++] = test;
}

static orthic_context *context_of(isa_id isa, int threads) {
    orthic_context_options options = orthic_context_defaults();
    options.isa = isa_name(isa), options.threads = threads;
    orthic_context *made;
    assert_ok(orthic_context_create(&options, &made, &error));
    return made;
}

#ifndef MOST_SETS
#define MOST_SETS ISA_COUNT
#endif

orthic_context *context_in_domains(int threads, int threads_per_domain) {
    char text[16];
    snprintf(text, sizeof text, "%d", threads_per_domain);
    setenv("ORTHIC_THREADS_PER_DOMAIN", text, 1);
    orthic_context *made = context_of(single->isa, threads);
    unsetenv("ORTHIC_THREADS_PER_DOMAIN");
    return made;
}

void allow_extras(orthic_context *on, unsigned allowed) {
    on->extras = allowed & isa_extras(on->isa);
    for (int i = 0; i < on->threads; i++)
        on->workers[i].extras = on->extras;
}

int main(int count, char **arguments) {
    const bool has_many = count > 1 && strcmp(arguments[1], "--16-threads") == 0;
    int failures = 0, sets = 0;
    for (int isa = ISA_COUNT - 1; isa >= 0 && sets < (has_many ? 1 : MOST_SETS); isa--) {
        const test_list *list = sets == 0 ? &all_tests : &kernel_tests;
        if (!isa_available((isa_id)isa) || list->count == 0)
            continue;
        sets++;
        printf("instruction set: %s\n", isa_name((isa_id)isa));
        single = context_of((isa_id)isa, 1);
        context = has_many ? context_in_domains(16, 6) : context_of((isa_id)isa, 3);
        failures +=
            _cmocka_run_group_tests(isa_name((isa_id)isa), list->tests, list->count, NULL, NULL);
        release_arrays();
        orthic_context_destroy(context);
        orthic_context_destroy(single);
    }
    return failures > 0 || sets == 0;
}

void check_status(orthic_status got, orthic_status expected, const char *words, const char *file,
                  int line) {
    if (got != expected)
        fail_msg("%s:%d: status %d, not %d: %s", file, line, got, expected,
                 got ? error.message : "");
    if (expected != ORTHIC_OK) {
        assert_int_equal(error.status, expected);
        check_contains(error.message, words, file, line);
    }
    error = (orthic_error){0};
}

void check_contains(const char *text, const char *words, const char *file, int line) {
    if (!strstr(text, words))
        fail_msg("%s:%d: '%s' is not in: %s", file, line, words, text);
}

void check_near(double got, double expected, double tolerance, const char *file, int line) {
    if (!(fabs(got - expected) <= tolerance))
        fail_msg("%s:%d: %.9g is not within %.3g of %.9g", file, line, got, tolerance, expected);
}
