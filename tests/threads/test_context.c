#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "threads/parallel.h"

#include "support/arrays.h"

TEST(options_and_the_environment_choose_threads_and_instruction_set) {
    orthic_context *made;
    setenv("OMP_NUM_THREADS", "5,2", 1);
    setenv("ORTHIC_ISA", "scalar", 1);
    assert_ok(orthic_context_create(NULL, &made, &error));
    assert_int_equal(orthic_context_threads(made), 5);
    assert_string_equal(orthic_context_isa(made), "scalar");
    orthic_context_destroy(made);

    setenv("ORTHIC_ISA", "sse9", 1);
    assert_fails(orthic_context_create(NULL, &made, &error), ORTHIC_INVALID,
                 "ORTHIC_ISA is 'sse9'");
    assert_null(made);
    unsetenv("ORTHIC_ISA");
    unsetenv("OMP_NUM_THREADS");

    orthic_context_options options = orthic_context_defaults();
    options.threads = -1;
    assert_fails(orthic_context_create(&options, &made, &error), ORTHIC_INVALID, "threads is -1");
}

TEST(a_struct_from_an_older_header_gets_defaults_for_the_rest) {
    orthic_context_options options = {offsetof(orthic_context_options, isa), 2, "not read"};
    orthic_context *made;
    assert_ok(orthic_context_create(&options, &made, &error));
    assert_int_equal(orthic_context_threads(made), 2);
    orthic_context_destroy(made);
}

static void count_visit(void *visits, int64_t task, orthic_context *worker) {
    atomic_fetch_add((_Atomic int *)visits + task, worker->threads);
}

TEST(every_task_runs_once) {
    for (int64_t count = 0; count < 3000; count = count * 2 + 1) {
        _Atomic int *visits = guarded_bytes(count * (int64_t)sizeof *visits);
        parallel_for(context, count, count_visit, visits);
        parallel_for_in_order(context, count, count_visit, visits);
        for (int64_t i = 0; i < count; i++)
            assert_int_equal(visits[i], 2);
    }
}

static double add_reciprocals(void *argument, int64_t first, int64_t end) {
    (void)argument;
    double sum = 0;
    for (int64_t i = first; i < end; i++)
        sum += 1 / (double)(i + 1);
    return sum;
}

TEST(sums_depend_on_neither_threads_nor_the_rounding_mode_of_the_caller) {
    const double sum = parallel_sum(single, 1000000, 1, add_reciprocals, NULL);
    assert_near(sum, 14.3927267228657, 1e-10);
    fesetround(FE_UPWARD);
    const double on_threads = parallel_sum(context, 1000000, 1, add_reciprocals, NULL);
    const int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(mode, FE_UPWARD);
    assert_true(on_threads == sum);
}

TEST(the_first_touch_reaches_every_page_if_there_are_several_domains) {
    enum { PAGE = 4096, BYTES = 21 * HUGE_PAGE + 3 * PAGE + 1 };
    for (int per_domain = 2; per_domain <= 5; per_domain += 3) {
        orthic_context *made = context_in_domains(5, per_domain);
        char *memory = memset(guarded_bytes(BYTES), 1, BYTES);
        parallel_first_touch(made, memory, BYTES);
        for (int64_t at = 0; at < BYTES; at += PAGE)
            assert_int_equal(memory[at], per_domain == 5);
        orthic_context_destroy(made);
        release_arrays();
    }
}

TEST(sizes_that_overflow_cannot_be_allocated) {
    arena memory = {0};
    arena_floats(&memory, INT64_C(1) << 40, INT64_C(1) << 40);
    arena_floats(&memory, 5, 5);
    assert_true(memory.used > INT64_MAX / 2);
    scratch_buffer buffer = {0};
    assert_fails(scratch_reserve(&buffer, memory.used, &error), ORTHIC_NO_MEMORY, "memory");
}
