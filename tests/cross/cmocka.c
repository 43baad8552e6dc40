#include "cmocka.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int run_group(const char *name, const struct CMUnitTest *tests, size_t count) {
    for (size_t i = 0; i < count; i++) {
        printf("%s: %s\n", name, tests[i].name);
        fflush(stdout);
        void *state = NULL;
        tests[i].test(&state);
    }
    return 0;
}

void fail_msg(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}
