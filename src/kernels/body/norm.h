/* RMSNorm and LayerNorm. */
#pragma once

#include <float.h>
#include <math.h>

#include "kernels/body/vector.h"

/* normalized = ((x - center) - residue) * scale. A float holds a large mean too coarsely, so what
 * it misses is kept apart, in `residue`. */
typedef struct {
    float center, residue, scale;
} row_statistics;

/* Sums of x - center, and of its square. */
static inline void centered_sums(const float *x, int64_t width, float center, float *sum,
                                 float *squares) {
    enum { PIECE = 32 * VF_LANES }; /* short chains, so that an outlier does not swallow the rest */
    vf first = vf_zero(), second = vf_zero();
    for (int64_t start = 0; start < width; start += PIECE) {
        vf piece_first = vf_zero(), piece_second = vf_zero();
        for (int64_t i = start; i < min_i64(width, start + PIECE); i += VF_LANES) {
            vf offset = vf_sub(vf_load_upto(x + i, width - i), vf_splat(center));
            offset = vf_keep_upto(offset, width - i, vf_zero());
            piece_first = vf_add(piece_first, offset);
            piece_second = vf_fma(offset, offset, piece_second);
        }
        first = vf_add(first, piece_first), second = vf_add(second, piece_second);
    }
    *sum = vf_sum_lanes(first);
    *squares = vf_sum_lanes(second);
}

/* For rows whose squares leave float32's range. */
static row_statistics statistics_in_double(const norm_rows *job, const float *x) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; job->centered && i < job->width; i++)
        mean += x[i];
    mean /= (double)job->width;
    for (int64_t i = 0; i < job->width; i++)
        variance += (x[i] - mean) * (x[i] - mean);
    float scale = (float)(1 / sqrt(variance / (double)job->width + job->epsilon));
    return (row_statistics){(float)mean, (float)(mean - (float)mean), scale};
}

static inline row_statistics statistics(const norm_rows *job, const float *x, float per_element) {
    row_statistics row = {0};
    float sum, squares;
    if (job->centered) { /* measuring from x[0] makes a constant row exact */
        centered_sums(x, job->width, x[0], &sum, &squares);
        row.center = x[0] + sum * per_element;
        centered_sums(x, job->width, row.center, &sum, &squares);
        row.residue = sum * per_element;
    } else {
        squares = dot(x, x, job->width);
    }
    float variance = squares * per_element - row.residue * row.residue + job->epsilon;
    if (!(variance > 0x1p-100f && variance <= FLT_MAX))
        return statistics_in_double(job, x);
    row.scale = 1 / sqrtf(variance);
    return row;
}

static void norm(const norm_rows *given) {
    const norm_rows job = *given; /* a copy, which the stores below cannot alias */
    const float per_element = 1 / (float)job.width;
    for (int64_t r = 0; r < job.rows; r++) {
        const int64_t start = r * job.stride;
        row_statistics row = statistics(&job, job.x + start, per_element);
        if (job.scale)
            job.scale[r] = row.scale;
        for (int64_t i = 0; i < job.width; i += VF_LANES) {
            int64_t left = job.width - i;
            vf value = vf_load_upto(job.x + start + i, left);
            if (job.centered)
                value = vf_sub(vf_sub(value, vf_splat(row.center)), vf_splat(row.residue));
            value = vf_mul(value, vf_splat(row.scale));
            if (job.normalized)
                vf_store_upto(job.normalized + start + i, value, left);
            if (job.weight)
                value = vf_mul(value, vf_load_upto(job.weight + i, left));
            if (job.bias)
                value = vf_add(value, vf_load_upto(job.bias + i, left));
            vf_store_upto(job.y + start + i, value, left);
        }
    }
}

static inline vf weighted_gradient(const norm_gradient_rows *job, int64_t start, int64_t i) {
    vf dy = vf_load_upto(job->dy + start + i, job->width - i);
    return job->weight ? vf_mul(dy, vf_load_upto(job->weight + i, job->width - i)) : dy;
}

/* With g = dy * weight and n the normalized row: dx = scale * (g - mean(g) - n * mean(g n)).
 * RMSNorm has no mean(g). */
static void norm_gradient(const norm_gradient_rows *given) {
    const norm_gradient_rows job = *given;
    const float per_element = 1 / (float)job.width;
    for (int64_t r = 0; r < job.rows; r++) {
        const int64_t start = r * job.stride;
        const float *normalized = job.normalized + start;
        vf sum = vf_zero(), along = vf_zero();
        for (int64_t i = 0; i < job.width; i += VF_LANES) {
            vf g = weighted_gradient(&job, start, i);
            sum = vf_add(sum, g);
            along = vf_fma(g, vf_load_upto(normalized + i, job.width - i), along);
        }
        vf mean = vf_splat(job.centered ? vf_sum_lanes(sum) * per_element : 0);
        vf minus_along = vf_splat(-vf_sum_lanes(along) * per_element),
           factor = vf_splat(job.scale[r]);
        for (int64_t i = 0; i < job.width; i += VF_LANES) {
            int64_t left = job.width - i;
            vf g = vf_sub(weighted_gradient(&job, start, i), mean);
            g = vf_fma(vf_load_upto(normalized + i, left), minus_along, g);
            vf old = job.accumulate ? vf_load_upto(job.dx + start + i, left) : vf_zero();
            vf_store_upto(job.dx + start + i, vf_fma(g, factor, old), left);
        }
    }
}

static void norm_parameter_gradient(const norm_gradient_rows *job, float *dweight, float *dbias) {
    for (int64_t i = 0; i < job->width; i += VF_LANES) {
        int64_t left = job->width - i;
        vf weight_sum = vf_zero(), bias_sum = vf_zero();
        for (int64_t r = 0; r < job->rows; r++) {
            vf dy = vf_load_upto(job->dy + r * job->stride + i, left);
            weight_sum =
                vf_fma(dy, vf_load_upto(job->normalized + r * job->stride + i, left), weight_sum);
            bias_sum = vf_add(bias_sum, dy);
        }
        if (dweight)
            vf_store_upto(dweight + i, vf_add(vf_load_upto(dweight + i, left), weight_sum), left);
        if (dbias)
            vf_store_upto(dbias + i, vf_add(vf_load_upto(dbias + i, left), bias_sum), left);
    }
}
