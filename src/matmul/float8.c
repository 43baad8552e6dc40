#include "matmul/float8.h"

#include <math.h>
#include <string.h>

#include "base/dtypes/float8_format.h"
#include "base/fp_mode.h"
#include "threads/parallel.h"

enum { PARTS = 256, PART_ELEMENTS = 16384 };

typedef struct {
    const kernel_table *kernels;
    const float8_cast *cast;
    bool powers_of_two, encodes;
    int64_t task_size; /* in rows or columns */
    float *parts;
} cast_job;

/* As torchao rounds: the quotient in float64, and the logarithm in float32. */
static float scale_for(const cast_job *job, float largest) {
    const double limit = float8_format_of(job->cast->dtype).largest;
    const float scale = (float)(limit / (largest < 1e-12 ? 1e-12 : largest));
    return job->powers_of_two ? exp2f(floorf(log2f(scale))) : scale;
}

static void scale_rows(void *argument, int64_t first, int64_t end) {
    const cast_job *job = argument;
    const float8_cast *c = job->cast;
    for (int64_t row = first; row < end; row++)
        c->scales[row] =
            scale_for(job, job->kernels->largest_magnitude(c->x + row * c->x_stride, c->cols));
}

static void scale_columns(void *argument, int64_t task, orthic_context *worker) {
    (void)worker;
    const cast_job *job = argument;
    const float8_cast *c = job->cast;
    const int64_t col = task * job->task_size, cols = min_i64(job->task_size, c->cols - col);
    float *scales = memset(c->scales + col, 0, (size_t)cols * sizeof(float));
    for (int64_t row = 0; row < c->rows; row++)
        job->kernels->raise_magnitudes(scales, c->x + row * c->x_stride + col, cols);
    for (int64_t i = 0; i < cols; i++)
        scales[i] = scale_for(job, scales[i]);
}

static void measure_part(void *argument, int64_t task, orthic_context *worker) {
    (void)worker;
    const cast_job *job = argument;
    const float8_cast *c = job->cast;
    float largest = 0;
    for (int64_t row = task * job->task_size; row < min_i64(c->rows, (task + 1) * job->task_size);
         row++) {
        const float own = job->kernels->largest_magnitude(c->x + row * c->x_stride, c->cols);
        largest = own > largest || isnan(own) ? own : largest;
    }
    job->parts[task] = largest;
}

void float8_find_scales(orthic_context *context, const float8_cast *c, bool powers_of_two) {
    float parts[PARTS];
    cast_job job = {
        .kernels = kernels_of(context), .cast = c, .powers_of_two = powers_of_two, .parts = parts};
    context = context_for_elements(context, c->rows * c->cols);
    if (c->axis == SCALE_ROWS) {
        parallel_spans(context, c->rows, c->cols, scale_rows, &job);
    } else if (c->axis == SCALE_COLUMNS) {
        job.task_size = round_up(ceil_div(max_i64(c->cols, 1), context->threads), LINE_FLOATS);
        parallel_for(context, ceil_div(c->cols, job.task_size), scale_columns, &job);
    } else {
        job.task_size =
            max_i64(ceil_div(c->rows, PARTS), ceil_div(PART_ELEMENTS, max_i64(c->cols, 1)));
        const int64_t count = ceil_div(c->rows, job.task_size);
        parallel_for(context, count, measure_part, &job);
        const fp_mode callers = fp_mode_enter();
        *c->scales = scale_for(&job, job.kernels->largest_magnitude(parts, count));
        fp_mode_restore(callers);
    }
}

static void convert_rows(void *argument, int64_t first, int64_t end) {
    const cast_job *job = argument;
    const float8_cast *c = job->cast;
    for (int64_t row = first; row < end; row++) {
        const float *scales = c->scales + (c->axis == SCALE_ROWS ? row : 0);
        float *x = c->x + row * c->x_stride;
        uint8_t *codes = c->codes + row * c->codes_stride;
        if (job->encodes)
            job->kernels->encode(c->dtype, x, scales, c->axis == SCALE_COLUMNS, codes, c->cols);
        else
            job->kernels->decode(c->dtype, codes, scales, c->axis == SCALE_COLUMNS, x, c->cols);
    }
}

void float8_encode(orthic_context *context, const float8_cast *c) {
    parallel_spans(context, c->rows, c->cols, convert_rows,
                   &(cast_job){.kernels = kernels_of(context), .cast = c, .encodes = true});
}

void float8_decode(orthic_context *context, const float8_cast *c) {
    parallel_spans(context, c->rows, c->cols, convert_rows,
                   &(cast_job){.kernels = kernels_of(context), .cast = c});
}
