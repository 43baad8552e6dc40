#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "support/gpus.h"
#include "support/segment_cases.h"

typedef struct {
    orthic_context *on;
    segment_case s;
    segment_inputs in;
    orthic_tensor a, b, bias, dc, results[OUTPUTS], out[OUTPUTS];
} trial;

static trial prepared(orthic_context *on, int device, segment_case s) {
    trial t = {on, s, segment_inputs_of(&s)};
    t.a = on_gpu(on, device, &t.in.a), t.b = on_gpu(on, device, &t.in.b);
    t.bias = on_gpu(on, device, &t.in.bias), t.dc = on_gpu(on, device, &t.in.dc);
    segment_outputs_of(&s, t.results);
    for (int i = 0; i < OUTPUTS; i++)
        t.out[i] = on_gpu(on, device, &t.results[i]);
    return t;
}

static orthic_status launch(const trial *t, orthic_segment_strategy strategy) {
    const orthic_segment_options options = {sizeof options, strategy};
    TRY(orthic_segment_matmul(t->on, t->s.lengths, t->s.count, &t->a, &t->b, &t->bias, &t->out[C],
                              &options, &error));
    return orthic_segment_matmul_backward(t->on, t->s.lengths, t->s.count, &t->a, &t->b, &t->dc,
                                          &t->out[DA], &t->out[DB], &t->out[DBIAS], &options,
                                          &error);
}

static void verify(const trial *t) {
    for (int i = 0; i < OUTPUTS; i++)
        copy_back(t->on, &t->out[i], &t->results[i]);
    assert_segment_outputs(&t->s, &t->in, t->results);
}

static void check(orthic_context *on, segment_case s, orthic_segment_strategy strategy) {
    const trial t = prepared(on, 0, s);
    assert_ok(launch(&t, strategy));
    verify(&t);
    release_copies(on);
}

static orthic_context *fresh_context(void) {
    orthic_context *made;
    assert_ok(orthic_context_create(&(orthic_context_options){sizeof(orthic_context_options), 1},
                                    &made, &error));
    return made;
}

static const int64_t lengths[] = {8, 0, 16, 8, 0, 0, 8};
static const segment_case usual = {ORTHIC_FLOAT32, lengths, COUNT_OF(lengths), 8, 16,
                                   .bias_axes = 2};

static int64_t draw(int below) {
    static uint64_t drawn;
    return (int64_t)(random_bits(10, drawn++) % (uint64_t)below);
}

TEST(random_shapes_match_float64) {
    for (int i = 0; i < 600; i++) {
        int64_t some[9];
        const int unit = draw(2) ? 1 : 8; /* so that 16-bit groups are aligned too */
        for (int s = 0; s < COUNT_OF(some); s++)
            some[s] = draw(3) ? draw(unit == 1 ? 12 : 3) * unit : 0;
        segment_case s = {i % 4, some, draw(10)};
        s.k = draw(24 / unit) * unit, s.n = draw(24 / unit) * unit;
        s.of_rows = (layout)draw(SLICED), s.of_weights = (layout)draw(SLICED),
        s.bias_axes = (int)draw(3);
        check(context, s, (orthic_segment_strategy)(i / 4 % 3));
    }
}

/* With a bias, the two passes have five products for each segment. */
static void assert_calls(orthic_context *on, segment_case s, orthic_segment_strategy strategy,
                         int grouped, int singles) {
    assert_ok(orthic_cuda_check(on, 0, s.dtype, &error));
    const trial t = prepared(on, 0, s);
    const stand_in_controls *seen = the_stand_in();
    assert_ok(launch(&t, strategy));
    assert_int_equal(seen->grouped_products, grouped);
    assert_int_equal(seen->single_products, singles);
    assert_int_equal(seen->waits, 0);
    verify(&t);
    release_copies(on);
}

TEST(the_strategy_and_the_shapes_choose_the_calls) {
    assert_calls(context, usual, ORTHIC_SEGMENTS_BY_SHAPE, 5, 0);
    assert_calls(context, usual, ORTHIC_SEGMENTS_ONE_BY_ONE, 0, 20);
    segment_case s = usual;
    s.count = 3;
    assert_calls(context, s, ORTHIC_SEGMENTS_BY_SHAPE, 0, 10);
    assert_calls(context, s, ORTHIC_SEGMENTS_GROUPED, 5, 0);
    s.dtype = ORTHIC_BFLOAT16;
    assert_calls(context, s, ORTHIC_SEGMENTS_GROUPED, 5, 0);
    s.n = 3; /* which misaligns a bias, and so the sums over 8 or 16 rows into it */
    assert_calls(context, s, ORTHIC_SEGMENTS_GROUPED, 4, 2);
}

TEST(the_loop_stands_in_for_a_grouped_call_that_is_refused_or_missing) {
    stand_in_controls *controls = the_stand_in();
    controls->refuses_groups = true;
    orthic_context *refused = fresh_context(); /* in its first use too */
    assert_calls(refused, usual, ORTHIC_SEGMENTS_GROUPED, 0, 20);
    controls->refuses_groups = false;
    assert_calls(refused, usual, ORTHIC_SEGMENTS_GROUPED, 5, 0);
    orthic_context_destroy(refused);

    /* The process has this cuBLAS 12, so it beats any 13 of the system. */
    assert_non_null(dlopen(OLD_STAND_IN_PATH, RTLD_NOW));
    unsetenv("ORTHIC_CUBLAS"), setenv("ORTHIC_CUDA_DRIVER", OLD_STAND_IN_PATH, 1);
    orthic_context *old = fresh_context();
    check(old, usual, ORTHIC_SEGMENTS_GROUPED);
    gpu *g;
    assert_ok(gpu_find(old, 0, &g, &error));
    assert_true(g->api->blas_major == 12 && !g->api->cublasGemmGroupedBatchedEx);
    orthic_context_destroy(old);
    setenv("ORTHIC_CUBLAS", STAND_IN_PATH, 1), setenv("ORTHIC_CUDA_DRIVER", STAND_IN_PATH, 1);
}

TEST(a_graph_gets_the_loop_and_no_first_use) {
    stand_in_controls *controls = the_stand_in();
    orthic_context *on = fresh_context();
    const trial t = prepared(on, 0, usual);
    controls->is_capturing = true;
    assert_fails(launch(&t, ORTHIC_SEGMENTS_GROUPED), ORTHIC_INVALID, "before capturing a graph");
    assert_fails(orthic_cuda_check(on, 1, ORTHIC_FLOAT32, &error), ORTHIC_INVALID,
                 "before capturing");
    controls->is_capturing = false;
    assert_ok(orthic_cuda_check(on, 0, ORTHIC_FLOAT32, &error));
    the_stand_in()->is_capturing = true;
    assert_ok(launch(&t, ORTHIC_SEGMENTS_GROUPED));
    controls->is_capturing = false;
    assert_int_equal(controls->grouped_products, 0);
    verify(&t);
    release_copies(on);
    orthic_context_destroy(on);
}

TEST(calls_queue_up_on_their_own_streams_and_devices) {
    enum { QUEUED = 12 };
    static char streams[3];
    stand_in_controls *controls = the_stand_in();
    trial all[QUEUED];
    for (int i = 0; i < QUEUED; i++) {
        assert_ok(orthic_cuda_check(context, i % 2, ORTHIC_FLOAT32, &error));
        all[i] = prepared(context, i % 2, usual);
    }
    for (int i = 0; i < QUEUED; i++) {
        assert_ok(orthic_cuda_set_stream(context, i % 2, &streams[i % 3], &error));
        assert_ok(launch(&all[i], ORTHIC_SEGMENTS_GROUPED));
    }
    assert_ok(orthic_cuda_set_stream(context, 0, NULL, &error));
    copy_back(context, &all->out[C], &all->results[C]);
    assert_true(isnan(*doubles_of(&all->results[C]))); /* the default stream had none of it */
    for (int i = 0; i < QUEUED; i++) {
        assert_ok(orthic_cuda_set_stream(context, i % 2, &streams[i % 3], &error));
        verify(&all[i]);
    }
    const int events = controls->events;
    assert_ok(launch(&all[QUEUED - 1], ORTHIC_SEGMENTS_GROUPED));
    assert_int_equal(controls->events, events); /* tables that are done with serve again */
    release_copies(context);
    for (int device = 0; device < 2; device++)
        assert_ok(orthic_cuda_set_stream(context, device, NULL, &error));
}

TEST(each_failing_call_is_named_and_leaks_nothing) {
    stand_in_controls *controls = the_stand_in();
    trial t = prepared(context, 0, usual);
    const stand_in_controls before = *controls;
    int failing = 1;
    for (bool has_failed = true; has_failed; failing++) {
        t.on = fresh_context();
        controls->calls_to_failure = failing;
        const orthic_status status = launch(&t, ORTHIC_SEGMENTS_GROUPED);
        has_failed = controls->calls_to_failure == 0, controls->calls_to_failure = 0;
        assert_true(has_failed ? status == ORTHIC_DEVICE || status == ORTHIC_NO_MEMORY
                               : status == ORTHIC_OK);
        assert_contains(error.message, !has_failed    ? ""
                                       : failing == 1 ? "does not start"
                                                      : "failed on cuda:0: CU");
        assert_ok(launch(&t, ORTHIC_SEGMENTS_GROUPED));
        verify(&t);
        orthic_context_destroy(t.on);
        assert_true(controls->allocations == before.allocations &&
                    controls->pools == before.pools && controls->events == before.events &&
                    controls->handles == before.handles &&
                    controls->retained_contexts == before.retained_contexts);
    }
    assert_true(failing > 40);
    release_copies(context);
}

/* Lends one block, again and again. */
typedef struct {
    void *block;
    int taken, returned;
} lender;

static void *lend(void *user, int32_t device, void *stream, int64_t bytes) {
    lender *l = user;
    assert_true(device == 0 && !stream && bytes > 0 && bytes <= 1024 && l->taken == l->returned);
    return l->taken++, l->block;
}

static void take_back(void *user, int32_t device, void *stream, void *memory) {
    lender *l = user;
    assert_true(device == 0 && !stream && memory == l->block);
    l->returned++;
}

TEST(scratch_comes_from_the_callers_allocator) {
    assert_ok(orthic_cuda_check(context, 0, ORTHIC_FLOAT32, &error));
    const trial t = prepared(context, 0, usual);
    const orthic_tensor room = orthic_matrix((float[256]){0}, 1, 256);
    lender l = {on_gpu(context, 0, &room).data};
    orthic_cuda_allocator allocator = {sizeof allocator, lend, take_back, &l};
    assert_ok(orthic_cuda_set_allocator(context, 0, &allocator, &error));
    assert_ok(launch(&t, ORTHIC_SEGMENTS_GROUPED));
    assert_true(l.taken > 0 && l.returned == l.taken);
    verify(&t);
    l.block = NULL;
    assert_fails(launch(&t, ORTHIC_SEGMENTS_GROUPED), ORTHIC_NO_MEMORY, "the allocator has no");
    allocator.allocate = NULL;
    assert_fails(orthic_cuda_set_allocator(context, 0, &allocator, &error), ORTHIC_INVALID,
                 "allocate is NULL");
    assert_ok(orthic_cuda_set_allocator(context, 0, NULL, &error));
    release_copies(context);
}

TEST(a_library_that_miscomputes_is_found_out) {
    stand_in_controls *controls = the_stand_in();
    orthic_context *on = fresh_context();
    const trial t = prepared(on, 1, usual);
    controls->miscomputes = true;
    assert_fails(launch(&t, ORTHIC_SEGMENTS_BY_SHAPE), ORTHIC_DEVICE,
                 "known product of float32 wrong on cuda:1");
    assert_fails(orthic_cuda_check(on, 0, ORTHIC_FLOAT16, &error), ORTHIC_DEVICE, "float16 wrong");
    controls->miscomputes = false;
    release_copies(on);
    orthic_context_destroy(on);
}

TEST(what_a_gpu_cannot_take_is_named) {
    const trial right = prepared(context, 0, usual);
    trial t = right;
    t.b = t.in.b;
    assert_fails(launch(&t, 0), ORTHIC_INVALID, "b is on the CPU, but a is on cuda:0");
    t.b = right.b, t.b.device_index = 1;
    assert_fails(launch(&t, 0), ORTHIC_INVALID, "b is on cuda:1, but a is on cuda:0");
    t = right, t.a.strides[0] = 0;
    assert_fails(launch(&t, 0), ORTHIC_INVALID, "rows or columns must be contiguous");
    t.a.strides[0] = INT64_C(1) << 31;
    assert_fails(launch(&t, 0), ORTHIC_INVALID, "of 2147483648, but cuBLAS takes at most");
    assert_fails(orthic_cuda_check(context, 99, ORTHIC_FLOAT32, &error), ORTHIC_DEVICE,
                 "there is no cuda:99");
    assert_fails(orthic_cuda_check(context, 0, ORTHIC_FLOAT8_E4M3, &error), ORTHIC_INVALID,
                 "dtype is 4");
    assert_fails(orthic_matmul(context, 1, &right.a, &right.a, 0, &right.a, &error), ORTHIC_INVALID,
                 "a is on cuda:0; here it must be on the CPU");
    release_copies(context);
}

TEST(a_missing_library_is_named) {
    the_stand_in();
    static const char *const cases[][3] = {
        {"ORTHIC_CUDA_DRIVER", "./none.so", "NVIDIA's driver cannot be loaded"},
        {"ORTHIC_CUBLAS", "./none.so", "cuBLAS 12 or 13 cannot be loaded"},
        {"ORTHIC_CUBLAS", "libm.so.6", "lacks cublasGetProperty"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        setenv(cases[i][0], cases[i][1], 1);
        assert_fails(orthic_cuda_check(single, 0, ORTHIC_FLOAT32, &error), ORTHIC_DEVICE,
                     cases[i][2]);
        setenv(cases[i][0], STAND_IN_PATH, 1);
    }
}
