#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/tensor.h"
#include "cli/bench/device.h"
#include "cli/bench/timing.h"
#include "cli/command.h"
#include "linalg/arrays.h"
#include "orthic/segment.h"

typedef struct {
    int64_t segments, rows, width;
    bool skewed;
} segment_shape;

typedef struct {
    int64_t segments, rows, width, threads;
    int dtype, strategy, device;
    bool skewed;
} segment_flags;

static const option flags[] = {
    {FLAG(segment_flags, segments, OPTION_INTEGER), .least = 1, .most = 1e7,
     .help = "Time one shape in place of the usual five."},
    {FLAG(segment_flags, rows, OPTION_INTEGER), .least = 1, .most = 1e7, .preset = "32",
     .help = "The mean length of its segments."},
    {FLAG(segment_flags, width, OPTION_INTEGER), .least = 1, .most = 1e6, .preset = "128",
     .help = "Of its square matrices."},
    {FLAG(segment_flags, skewed, OPTION_SWITCH),
     .help = "Give each segment one row, and the first one all the rest."},
    {FLAG(segment_flags, dtype, OPTION_CHOICE), .choices = "float32, bfloat16, float16",
     .preset = "float32", .help = "Of all tensors."},
    {FLAG(segment_flags, strategy, OPTION_CHOICE), .choices = "by_shape, grouped, one_by_one",
     .preset = "by_shape", .help = "How the segments share the threads, or the calls to cuBLAS."},
    DEVICE_FLAG(segment_flags),
    THREADS_FLAG(segment_flags),
};

enum { A, B, C, DC, DA, DB, TENSORS };
enum { READ, BACKWARD, FORWARD, CONTENDERS };

typedef struct {
    orthic_context *context;
    orthic_segment_options options;
    segment_shape shape;
    int64_t *lengths;
    orthic_device device;
    orthic_tensor host[TENSORS], t[TENSORS]; /* t is on the device */
} segment_case;

static orthic_status forward(void *argument, orthic_error *error) {
    const segment_case *c = argument;
    return orthic_segment_matmul(c->context, c->lengths, c->shape.segments, &c->t[A], &c->t[B],
                                 NULL, &c->t[C], &c->options, error);
}

static orthic_status backward(void *argument, orthic_error *error) {
    const segment_case *c = argument;
    return orthic_segment_matmul_backward(c->context, c->lengths, c->shape.segments, &c->t[A],
                                          &c->t[B], &c->t[DC], &c->t[DA], &c->t[DB], NULL,
                                          &c->options, error);
}

/* Sums the weights' bytes as if they were floats. */
static orthic_status read_weights(void *argument, orthic_error *error) {
    (void)error;
    const segment_case *c = argument;
    const int64_t count =
        tensor_count(&c->t[B]) * dtype_bytes(c->t[B].dtype) / (int64_t)sizeof(float);
    const orthic_tensor floats = orthic_matrix(c->t[B].data, 1, count);
    slice_sum_squares(c->context, (tensor_slice){&floats, 0, count});
    return ORTHIC_OK;
}

/* Neighbours trade a random part of their rows, so the lengths vary about their mean. */
static void fill_lengths(segment_shape s, int64_t *lengths) {
    for (int64_t i = 0; i < s.segments; i++) {
        const int64_t trade = i / 2 * 7919 % (s.rows / 2 + 1);
        lengths[i] = s.skewed             ? 1
                     : i % 2              ? s.rows - trade
                     : i + 1 < s.segments ? s.rows + trade
                                          : s.rows;
    }
    if (s.skewed)
        lengths[0] += s.segments * (s.rows - 1);
}

/* The last element of each segment's last row, against a float64 sum. */
static orthic_status check_result(const segment_case *c, orthic_error *error) {
    const int64_t width = c->shape.width;
    for (int64_t s = 0, row = -1; s < c->shape.segments; s++) {
        row += c->lengths[s];
        double sum = 0;
        for (int64_t p = 0; p < width; p++)
            sum += element_of(&c->host[A], row * width + p) *
                   element_of(&c->host[B], (s * width + p + 1) * width - 1);
        const double got = element_of(&c->host[C], (row + 1) * width - 1);
        if (!(fabs(got - sum) <=
              (c->host[C].dtype == ORTHIC_FLOAT32 ? 1e-4 : 3e-2) * sqrt((double)width)))
            return FAIL(error, ORTHIC_BAD_DATA, "the product is wrong: %g in place of %g", got,
                        sum);
    }
    return ORTHIC_OK;
}

static orthic_status measure_on(segment_case *c, orthic_dtype dtype, orthic_error *error) {
    const segment_shape s = c->shape;
    if (!c->lengths)
        return OUT_OF_MEMORY(error, s.segments * (int64_t)sizeof(int64_t), "the lengths");
    fill_lengths(s, c->lengths);
    for (int i = 0; i < TENSORS; i++) {
        c->host[i] = i == B || i == DB
                         ? orthic_dense(NULL, dtype, 3, (int64_t[]){s.segments, s.width, s.width})
                         : orthic_dense(NULL, dtype, 2, (int64_t[]){s.segments * s.rows, s.width});
        TRY(random_tensor((uint64_t)i, &c->host[i], error));
        TRY(device_place(c->context, c->device, &c->host[i], &c->t[i], error));
    }
    contender all[CONTENDERS] = {
        {read_weights, c}, {backward, c, c->device}, {forward, c, c->device}};
    const bool on_cpu = c->device == ORTHIC_CPU;
    double peak;
    TRY(time_interleaved(c->context, all + !on_cpu, CONTENDERS - !on_cpu, on_cpu ? &peak : NULL,
                         error));
    TRY(device_fetch(c->context, &c->t[C], &c->host[C], error));
    TRY(check_result(c, error));
    const double work = 2e-9 * (double)tensor_count(&c->t[A]) * (double)s.width;
    printf("%8" PRId64 " %6" PRId64 " %6" PRId64 " %-6s %9.1f %6.0f%% %9.1f %6.0f%%", s.segments,
           s.rows, s.width, s.skewed ? "skewed" : "", work / median_seconds(&all[FORWARD]),
           spread_percent(&all[FORWARD]), 2 * work / median_seconds(&all[BACKWARD]),
           spread_percent(&all[BACKWARD]));
    if (on_cpu)
        printf(" %9.1f %12.1f", peak / 1e9, work / median_seconds(&all[READ]));
    putchar('\n');
    fflush(stdout);
    return ORTHIC_OK;
}

static orthic_status print_heading(orthic_context *context, const segment_flags *given,
                                   orthic_error *error) {
    device_label label;
    TRY(device_describe(context, (orthic_device)given->device, &label, error));
    printf("GFLOP/s of %s on %s; median of %d rounds\n", dtype_name((orthic_dtype)given->dtype),
           label.text, TIMING_ROUNDS);
    printf("%8s %6s %6s %-6s %9s %7s %9s %7s%s\n", "segments", "rows", "width", "", "forward",
           "spread", "backward", "spread",
           given->device == ORTHIC_CPU ? "  FMA peak weights read" : "");
    return ORTHIC_OK;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    static const segment_shape usual[] = {
        {8, 512, 512}, {64, 32, 256}, {256, 8, 128}, {1024, 4, 64}, {1001, 8, 128, true}};
    segment_flags given = {0};
    TRY(arguments_parse(self, arguments, (argument_targets){&given}, error));
    orthic_context *context;
    TRY(context_with_threads(given.threads, &context, error));
    orthic_status status = print_heading(context, &given, error);
    for (int i = 0; status == ORTHIC_OK && i < (given.segments ? 1 : COUNT_OF(usual)); i++) {
        segment_case c = {
            context, orthic_segment_defaults(),
            given.segments ? (segment_shape){given.segments, given.rows, given.width, given.skewed}
                           : usual[i]};
        c.options.strategy = (orthic_segment_strategy)given.strategy;
        c.device = (orthic_device)given.device;
        c.lengths = calloc((size_t)c.shape.segments, sizeof *c.lengths);
        status = measure_on(&c, (orthic_dtype)given.dtype, error);
        for (int id = 0; id < TENSORS; id++) {
            device_release(context, &c.t[id]);
            free(c.host[id].data);
        }
        free(c.lengths);
    }
    orthic_context_destroy(context);
    return status;
}

const command bench_segment_mm_command = {
    .name = "bench segment-mm",
    .synopsis = "[--segments S [--rows R] [--width W]]",
    .summary = "Measure segment products against the peak and a read of the weights.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
