/* What every test program starts from. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "threads/context.h"

/* Defines a test and adds it to the program. TEST runs on the best instruction set, and
 * KERNEL_TEST once on each that is available. */
#define TEST(name) DEFINE_TEST(name, false)
#define KERNEL_TEST(name) DEFINE_TEST(name, true)
#define DEFINE_TEST(name, every_isa)                                    \
    static void name(void **state);                                     \
    __attribute__((constructor)) static void add_##name(void) {         \
        add_test((struct CMUnitTest)cmocka_unit_test(name), every_isa); \
    }                                                                   \
    static void name(void **state __attribute__((unused)))
void add_test(struct CMUnitTest test, bool every_isa);

/* Contexts of one instruction set: with three threads, and with one. Under --16-threads the first
 * has that many, in cache domains of 6, 6 and 4, and only the best instruction set runs. */
extern orthic_context *context, *single;

/* A further context of that instruction set, with pretended cache domains. */
orthic_context *context_in_domains(int threads, int threads_per_domain);

/* As on a processor that lacks the other extra instructions. */
#define ALL_EXTRAS (~0U)
void allow_extras(orthic_context *on, unsigned allowed);

/* For the calls under test to fill in. */
extern orthic_error error;

/* The call succeeds; or it fails with that status and a message that holds `words`. */
#define assert_ok(call) check_status(call, ORTHIC_OK, "", __FILE__, __LINE__)
#define assert_fails(call, status, words) check_status(call, status, words, __FILE__, __LINE__)
void check_status(orthic_status got, orthic_status expected, const char *words, const char *file,
                  int line);

#define assert_contains(text, words) check_contains(text, words, __FILE__, __LINE__)
void check_contains(const char *text, const char *words, const char *file, int line);

/* Fails on NaN too. */
#define assert_near(got, expected, tolerance) \
    check_near(got, expected, tolerance, __FILE__, __LINE__)
void check_near(double got, double expected, double tolerance, const char *file, int line);
