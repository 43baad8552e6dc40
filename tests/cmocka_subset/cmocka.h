/* The little of cmocka that the core's tests use. Neither Debian's cross toolchain nor a bare GPU
 * machine has the library. */
#pragma once

#include <stddef.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*test)(void **state);
};

int run_group(const char *name, const struct CMUnitTest *tests, size_t count);
_Noreturn void fail_msg(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void skip(void);

#define cmocka_unit_test(function) {#function, function}
#define _cmocka_run_group_tests(name, tests, count, setup, teardown) run_group(name, tests, count)

#define assert_true(x) ((x) ? (void)0 : fail_msg("%s:%d: %s", __FILE__, __LINE__, #x))
#define assert_false(x) assert_true(!(x))
#define assert_null(x) assert_true(!(x))
#define assert_non_null(x) assert_true(x)
#define assert_int_equal(a, b) assert_true((long long)(a) == (long long)(b))
#define assert_string_equal(a, b) assert_true(strcmp(a, b) == 0)
#define assert_memory_equal(a, b, bytes) assert_true(memcmp(a, b, bytes) == 0)
#define assert_memory_not_equal(a, b, bytes) assert_true(memcmp(a, b, bytes) != 0)
