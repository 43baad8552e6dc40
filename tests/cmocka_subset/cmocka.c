#include "cmocka.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

enum { PASSED, FAILED, SKIPPED, OUTCOMES };

static jmp_buf test_end;

static int outcome_of(const struct CMUnitTest *test) {
    switch (setjmp(test_end)) {
    case FAILED: return FAILED;
    case SKIPPED: return SKIPPED;
    default: test->test(&(void *){NULL}); return PASSED;
    }
}

int run_group(const char *name, const struct CMUnitTest *tests, size_t count) {
    int counts[OUTCOMES] = {0};
    for (size_t i = 0; i < count; i++) {
        printf("%s: %s\n", name, tests[i].name);
        fflush(stdout);
        counts[outcome_of(&tests[i])]++;
    }
    printf("%d failed, %d passed, %d skipped\n", counts[FAILED], counts[PASSED], counts[SKIPPED]);
    return counts[FAILED];
}

void fail_msg(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    longjmp(test_end, FAILED);
}

void skip(void) { longjmp(test_end, SKIPPED); }
