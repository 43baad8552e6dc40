#include <math.h>

#include "ops/norm.h"
#include "support/arrays.h"

typedef struct {
    double *y, *dx, *dweight, *dbias;
} norm_results;

static norm_results expected_results(const norm_rows *job, const float *dy, const float *old_dx) {
    const int64_t width = job->width, count = extent(job->rows, width, job->stride);
    norm_results r = {widened(job->y, count), widened(old_dx, count), zero_doubles(width),
                      zero_doubles(width)};
    double *normalized = zero_doubles(width), *g = zero_doubles(width);
    for (int64_t at = 0; at < count; at += job->stride) {
        double mean = 0, variance = 0, g_mean = 0, along = 0;
        for (int64_t j = 0; job->centered && j < width; j++)
            mean += job->x[at + j] / (double)width;
        for (int64_t j = 0; j < width; j++)
            variance += pow(job->x[at + j] - mean, 2) / (double)width;
        const double scale = 1 / sqrt(variance + job->epsilon);
        for (int64_t j = 0; j < width; j++) {
            const double weight = job->weight ? job->weight[j] : 1;
            normalized[j] = (job->x[at + j] - mean) * scale, g[j] = dy[at + j] * weight;
            r.y[at + j] = normalized[j] * weight + (job->bias ? job->bias[j] : 0);
            r.dweight[j] += dy[at + j] * normalized[j], r.dbias[j] += dy[at + j];
            g_mean += job->centered * g[j] / (double)width;
            along += g[j] * normalized[j] / (double)width;
        }
        for (int64_t j = 0; j < width; j++)
            r.dx[at + j] = (isnan(old_dx[at + j]) ? 0 : old_dx[at + j]) +
                           scale * (g[j] - g_mean - normalized[j] * along);
    }
    return r;
}

static norm_rows job_on(const float *x, int64_t rows, int64_t width, int64_t stride,
                        bool centered) {
    const int64_t count = extent(rows, width, stride);
    return (norm_rows){.rows = rows,
                       .width = width,
                       .stride = stride,
                       .centered = centered,
                       .epsilon = 1e-5f,
                       .x = x,
                       .y = filled_floats(count, NAN),
                       .normalized = filled_floats(count, NAN),
                       .scale = filled_floats(rows, NAN)};
}

static void check(norm_rows job, bool accumulate) {
    const int64_t count = extent(job.rows, job.width, job.stride);
    const float *dy = random_floats(count),
                *old_dx = accumulate ? random_floats(count) : filled_floats(count, NAN);
    const norm_results expected = expected_results(&job, dy, old_dx);
    float *dx[2], *dweight[2], *dbias[2];
    for (int i = 0; i < 2; i++) {
        dx[i] = copied_floats(old_dx, count);
        dweight[i] = filled_floats(job.width, 0), dbias[i] = filled_floats(job.width, 0);
        norm_forward(i ? single : context, job);
        norm_backward(i ? single : context,
                      (norm_gradient_rows){job.rows, job.width, job.stride, job.centered,
                                           accumulate, job.weight, job.normalized, job.scale, dy,
                                           dx[i]},
                      dweight[i], dbias[i]);
        assert_close(job.y, expected.y, count, 2e-6);
    }
    assert_close(dx[0], expected.dx, count, 1e-5);
    assert_close(dweight[0], expected.dweight, job.width, 1e-5);
    assert_close(dbias[0], expected.dbias, job.width, 1e-5);
    assert_same_bits(dx[0], dx[1], count);
    assert_same_bits(dweight[0], dweight[1], job.width);
}

KERNEL_TEST(both_norms_match_float64_at_ragged_widths) {
    for (int64_t width = 3; width < 1100; width += 1 + width / 6)
        for (int variant = 0; variant < 4; variant++) {
            const int64_t rows = width % 5 == 0 ? 150 : 3, stride = width + variant;
            norm_rows job = job_on(random_floats(extent(rows, width, stride)), rows, width, stride,
                                   variant % 2);
            if (variant >= 2)
                job.weight = random_floats(width), job.bias = random_floats(width);
            check(job, (width + variant) % 2);
            release_arrays();
        }
}

KERNEL_TEST(a_large_mean_or_an_outlier_costs_no_accuracy) {
    norm_rows steps = job_on((float[]){40000, 40001, 40002, 40003}, 1, 4, 4, true);
    norm_forward(context, steps);
    assert_close(steps.y, ((double[]){-1.341635, -0.447212, 0.447212, 1.341635}), 4, 1e-6);

    float *shifted = random_floats(1000), *outlier = random_floats(1000);
    for (int i = 0; i < 1000; i++)
        shifted[i] += 1e6f;
    outlier[0] = 1e6f;
    check(job_on(shifted, 2, 500, 500, true), false);
    check(job_on(outlier, 1, 1000, 1000, true), false);
}

KERNEL_TEST(huge_rows_are_normalized) {
    float *x = random_floats(74);
    for (int i = 0; i < 74; i++)
        x[i] *= 1e20f;
    check(job_on(x, 2, 37, 37, true), false);
    check(job_on(x, 2, 37, 37, false), false);
}

KERNEL_TEST(a_constant_row_gives_exactly_the_bias) {
    static const float values[] = {14, 1234, 1e6f, 0.1f};
    for (int i = 0; i < 2 * COUNT_OF(values); i++) {
        const int64_t width = i % 2 ? 1 : 77;
        norm_rows job = job_on(filled_floats(width, values[i / 2]), 1, width, width, true);
        job.weight = random_floats(width), job.bias = random_floats(width);
        norm_forward(context, job);
        assert_same_bits(job.y, job.bias, width);
    }
}

KERNEL_TEST(a_nan_stays_in_its_row) {
    float *x = random_floats(60);
    x[25] = NAN;
    norm_rows job = job_on(x, 3, 20, 20, true);
    norm_forward(context, job);
    for (int i = 0; i < 60; i++)
        assert_int_equal(isnan(job.y[i]) != 0, i / 20 == 1);
}
