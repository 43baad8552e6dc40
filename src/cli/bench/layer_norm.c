#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor.h"
#include "cli/bench/device.h"
#include "cli/bench/timing.h"
#include "cli/command.h"
#include "orthic/norm.h"
#include "threads/parallel.h"

typedef struct {
    int64_t rows, width, threads;
    int dtype;
    bool rms;
} norm_flags;

static const option flags[] = {
    {FLAG(norm_flags, rows, OPTION_INTEGER), .least = 1, .most = 1e9,
     .help = "In place of 1, 128, 2560, 4096, 8192 and 16384."},
    {FLAG(norm_flags, width, OPTION_INTEGER), .least = 1, .most = 1e9,
     .help = "In place of 32, 64, 128, 256, 512, 768, 1024, 2048 and 4096."},
    {FLAG(norm_flags, dtype, OPTION_CHOICE), .choices = "float32, bfloat16, float16",
     .preset = "float32", .help = "Of the rows; the weight and the bias are float32."},
    {FLAG(norm_flags, rms, OPTION_SWITCH), .help = "Time RMSNorm."},
    THREADS_FLAG(norm_flags),
};

enum { X, DY, OUT, WEIGHT, BIAS, DWEIGHT, DBIAS, TENSORS };

/* The output's offsets from the inputs, in bytes modulo a page. A load stalls behind a store whose
 * address has the same low 12 bits (4K aliasing). */
enum { PAGE = 4096, OFFSETS = 6 };
static const int offsets[OFFSETS] = {2048, 0, 64, 128, 256, PAGE - 64};

/* The passes have a contender for each offset. The last one's result stays. */
enum {
    COPY_ALONE,
    COPY_TOGETHER,
    BACKWARD,
    FORWARD = BACKWARD + OFFSETS,
    CONTENDERS = FORWARD + OFFSETS
};
enum { MOST_ELEMENTS = 1 << 24 }; /* of the shapes that no flag has asked for */

typedef struct {
    orthic_context *context;
    bool rms;
    int64_t rows, width, bytes;
    orthic_tensor t[TENSORS];
} norm_case;

static orthic_status forward(void *argument, orthic_error *error) {
    const norm_case *c = argument;
    return (c->rms ? orthic_rms_norm : orthic_layer_norm)(c->context, &c->t[X], &c->t[WEIGHT],
                                                          &c->t[BIAS], &c->t[OUT], NULL, error);
}

static orthic_status backward(void *argument, orthic_error *error) {
    const norm_case *c = argument;
    return (c->rms ? orthic_rms_norm_backward : orthic_layer_norm_backward)(
        c->context, &c->t[X], &c->t[WEIGHT], &c->t[DY], &c->t[OUT], &c->t[DWEIGHT], &c->t[DBIAS],
        NULL, error);
}

static orthic_status copy_alone(void *argument, orthic_error *error) {
    (void)error;
    const norm_case *c = argument;
    memcpy(c->t[OUT].data, c->t[X].data, (size_t)c->bytes);
    return ORTHIC_OK;
}

static void copy_share(void *argument, int64_t share, orthic_context *worker) {
    (void)worker;
    const norm_case *c = argument;
    const int64_t first = c->bytes * share / c->context->threads,
                  end = c->bytes * (share + 1) / c->context->threads;
    memcpy((char *)c->t[OUT].data + first, (char *)c->t[X].data + first, (size_t)(end - first));
}

static orthic_status copy_together(void *argument, orthic_error *error) {
    (void)error;
    const norm_case *c = argument;
    parallel_for(c->context, c->context->threads, copy_share, argument);
    return ORTHIC_OK;
}

static orthic_status check_last_row(const norm_case *c, orthic_error *error) {
    const int64_t start = (c->rows - 1) * c->width;
    double mean = 0, variance = 0;
    for (int64_t i = 0; !c->rms && i < c->width; i++)
        mean += element_of(&c->t[X], start + i) / (double)c->width;
    for (int64_t i = 0; i < c->width; i++)
        variance += pow(element_of(&c->t[X], start + i) - mean, 2) / (double)c->width;
    for (int64_t i = 0; i < c->width; i++) {
        const double got = element_of(&c->t[OUT], start + i),
                     expected = (element_of(&c->t[X], start + i) - mean) / sqrt(variance + 1e-5) *
                                    element_of(&c->t[WEIGHT], i) +
                                element_of(&c->t[BIAS], i);
        if (!(fabs(got - expected) <=
              (c->t[X].dtype == ORTHIC_FLOAT32 ? 1e-5 : 1e-2) * (1 + fabs(expected))))
            return FAIL(error, ORTHIC_BAD_DATA, "the norm is wrong: %g in place of %g", got,
                        expected);
    }
    return ORTHIC_OK;
}

static void *at_offset(void *room, int offset) {
    return (char *)room + ((uintptr_t)offset - (uintptr_t)room) % PAGE;
}

static double slowest_seconds(const contender *at_each_offset) {
    double slowest = 0;
    for (int i = 0; i < OFFSETS; i++)
        slowest = fmax(slowest, median_seconds(&at_each_offset[i]));
    return slowest;
}

/* `rooms` receives the tensors' memory, which has a page to spare. */
static orthic_status measure_on(norm_case c, orthic_dtype dtype, void *rooms[TENSORS],
                                orthic_error *error) {
    for (int i = 0; i < TENSORS; i++) {
        const bool is_matrix = i < WEIGHT;
        const int64_t shape[] = {c.rows, c.width};
        c.t[i] = orthic_dense(NULL, is_matrix ? dtype : ORTHIC_FLOAT32, 1 + is_matrix,
                              shape + !is_matrix);
        orthic_tensor room =
            orthic_dense(NULL, c.t[i].dtype, 1, (int64_t[]){tensor_count(&c.t[i]) + PAGE});
        TRY(random_tensor((uint64_t)i, &room, error));
        rooms[i] = room.data, c.t[i].data = is_matrix ? at_offset(room.data, 0) : room.data;
    }
    c.bytes = c.rows * c.width * dtype_bytes(dtype);
    norm_case placed[OFFSETS];
    contender all[CONTENDERS] = {{copy_alone, placed}, {copy_together, placed}};
    for (int i = 0; i < OFFSETS; i++) {
        placed[i] = c, placed[i].t[OUT].data = at_offset(rooms[OUT], offsets[i]);
        all[BACKWARD + i] = (contender){.call = backward, .argument = &placed[i]};
        all[FORWARD + i] = (contender){.call = forward, .argument = &placed[i]};
    }
    TRY(time_interleaved(c.context, all, CONTENDERS, NULL, error));
    TRY(check_last_row(&placed[OFFSETS - 1], error));
    const double copy = fmin(median_seconds(&all[COPY_ALONE]), median_seconds(&all[COPY_TOGETHER])),
                 seconds = median_seconds(&all[FORWARD]);
    printf("%6" PRId64 " %6" PRId64 " %11.2f %6.0f%% %11.2f %8.2f %11.2f %6.0f%% %14.2f %14.2f\n",
           c.rows, c.width, 1e6 * seconds, spread_percent(&all[FORWARD]), 1e6 * copy,
           seconds / copy, 1e6 * median_seconds(&all[BACKWARD]), spread_percent(&all[BACKWARD]),
           1e6 * slowest_seconds(&all[FORWARD]), 1e6 * slowest_seconds(&all[BACKWARD]));
    fflush(stdout);
    return ORTHIC_OK;
}

static orthic_status measure_table(orthic_context *context, const norm_flags *given,
                                   orthic_error *error) {
    static const int64_t rows[] = {1, 128, 2560, 4096, 8192, 16384},
                         widths[] = {32, 64, 128, 256, 512, 768, 1024, 2048, 4096};
    printf("%s of %s on %s; microseconds, median of %d rounds\n"
           "worst: the slowest of %d offsets of the output from the inputs, modulo 4096 bytes\n",
           given->rms ? "RMSNorm" : "LayerNorm", dtype_name((orthic_dtype)given->dtype),
           processor_label(context).text, TIMING_ROUNDS, OFFSETS);
    printf("%6s %6s %11s %7s %11s %8s %11s %7s %14s %14s\n", "rows", "width", "forward", "spread",
           "copy", "to copy", "backward", "spread", "worst forward", "worst backward");
    for (int r = 0; r < (given->rows ? 1 : COUNT_OF(rows)); r++)
        for (int w = 0; w < (given->width ? 1 : COUNT_OF(widths)); w++) {
            norm_case c = {context, given->rms, given->rows ? given->rows : rows[r],
                           given->width ? given->width : widths[w]};
            if (!given->rows && !given->width && c.rows * c.width > MOST_ELEMENTS)
                continue;
            void *rooms[TENSORS] = {0};
            const orthic_status status = measure_on(c, (orthic_dtype)given->dtype, rooms, error);
            for (int i = 0; i < TENSORS; i++)
                free(rooms[i]);
            TRY(status);
        }
    return ORTHIC_OK;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    norm_flags given = {0};
    TRY(arguments_parse(self, arguments, (argument_targets){&given}, error));
    orthic_context *context;
    TRY(context_with_threads(given.threads, &context, error));
    const orthic_status status = measure_table(context, &given, error);
    orthic_context_destroy(context);
    return status;
}

const command bench_layer_norm_command = {
    .name = "bench layer-norm",
    .synopsis = "[--rows ROWS] [--width WIDTH]",
    .summary = "Measure LayerNorm against a copy of the same bytes.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
