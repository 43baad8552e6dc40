/* One row of a norm in double: for float64, and for rows whose squares leave float32's range.
 * `sums` is the dtype of the weights and the statistics. */
#pragma once

#include <float.h>
#include <math.h>

#include "kernels/body/rows.h"

/* normalized = (x * unit - center - residue) * scale. The unit is a power of two, and 1 unless the
 * squares leave double's range too. The residue is what the center misses of the mean. */
typedef struct {
    double unit, center, residue, scale;
} double_statistics;

/* Independent sums, which the compiler turns into vectors. */
enum { DOUBLE_CHAINS = 8 };
typedef struct {
    double first[DOUBLE_CHAINS], second[DOUBLE_CHAINS];
} double_sums;

static inline double mean_of_chains(const double chains[DOUBLE_CHAINS], int64_t width) {
    double sum = 0;
    for (int chain = 0; chain < DOUBLE_CHAINS; chain++)
        sum += chains[chain];
    return sum / (double)width;
}

ALWAYS_INLINE double double_offset(orthic_dtype dtype, const void *x, int64_t i,
                                   const double_statistics *s) {
    return element_get(dtype, x, i) * s->unit - s->center;
}

ALWAYS_INLINE double double_normalized(orthic_dtype dtype, const void *x, int64_t i,
                                       const double_statistics *s) {
    return (double_offset(dtype, x, i, s) - s->residue) * s->scale;
}

ALWAYS_INLINE void add_offsets(orthic_dtype dtype, const void *x, int64_t i, int64_t count,
                               const double_statistics *s, double_sums *sums) {
    for (int64_t chain = 0; chain < count; chain++) {
        const double offset = double_offset(dtype, x, i + chain, s);
        sums->first[chain] += offset, sums->second[chain] += offset * offset;
    }
}

/* Returns variance + epsilon, in the square of the unit. */
ALWAYS_INLINE double double_variance(orthic_dtype dtype, const norm_rows *job, const void *x,
                                     double_statistics *s) {
    const int64_t width = job->width, whole = width - width % DOUBLE_CHAINS;
    /* Measuring from x[0] makes a constant row exact. */
    s->center = job->centered ? element_get(dtype, x, 0) * s->unit : 0;
    for (int attempt = 0;; attempt++) {
        double_sums sums = {{0}, {0}};
        for (int64_t i = 0; i < whole; i += DOUBLE_CHAINS)
            add_offsets(dtype, x, i, DOUBLE_CHAINS, s, &sums);
        double_sums all = sums;
        add_offsets(dtype, x, whole, width - whole, s, &all);
        s->residue = job->centered ? mean_of_chains(all.first, width) : 0;
        const double variance = mean_of_chains(all.second, width) - s->residue * s->residue;
        if (attempt > 0 || s->residue * s->residue <= 8 * variance)
            return variance + job->epsilon * s->unit * s->unit;
        s->center += s->residue;
    }
}

ALWAYS_INLINE double_statistics double_statistics_of(orthic_dtype dtype, const norm_rows *job,
                                                     const void *x) {
    double_statistics s = {.unit = 1};
    for (;;) {
        const double variance = double_variance(dtype, job, x, &s);
        s.scale = 1 / sqrt(variance);
        if (s.unit != 1 || (variance > 0x1p-900 && variance <= DBL_MAX))
            return s;
        s.unit = variance < 1 ? 0x1p600 : 0x1p-600;
    }
}

ALWAYS_INLINE void norm_in_double(orthic_dtype dtype, orthic_dtype sums, const norm_rows *job,
                                  strided_rows input, int64_t row) {
    const void *x = row_at(dtype, input, row), *weight = job->weight, *bias = job->bias;
    void *y = row_at(dtype, job->at[NORM_Y], row);
    const double_statistics s = double_statistics_of(dtype, job, x);
    for (int64_t i = 0, width = job->width; i < width; i++) {
        double value = double_normalized(dtype, x, i, &s);
        value = weight ? value * element_get(sums, weight, i) : value;
        element_set(dtype, y, i, bias ? value + element_get(sums, bias, i) : value);
    }
    if (job->mean)
        element_set(sums, job->mean, row, (s.center + s.residue) / s.unit);
    if (job->deviation)
        element_set(sums, job->deviation, row, 1 / s.scale / s.unit);
    if (job->scale)
        job->scale[row] = (float)(s.scale * s.unit);
}

typedef struct {
    orthic_dtype dtype, sums;
    const void *x, *dy, *weight;
    double_statistics statistics;
} double_row;

ALWAYS_INLINE double weighted_gradient(const double_row *r, int64_t i) {
    const double dy = element_get(r->dtype, r->dy, i);
    return r->weight ? dy * element_get(r->sums, r->weight, i) : dy;
}

ALWAYS_INLINE void add_gradients(const double_row *r, int64_t i, int64_t count, double_sums *sums) {
    for (int64_t chain = 0; chain < count; chain++) {
        const double g = weighted_gradient(r, i + chain);
        sums->first[chain] += g;
        sums->second[chain] += g * double_normalized(r->dtype, r->x, i + chain, &r->statistics);
    }
}

ALWAYS_INLINE void norm_gradient_in_double(orthic_dtype dtype, orthic_dtype sums,
                                           const norm_rows *job, int64_t row) {
    const int64_t width = job->width, whole = width - width % DOUBLE_CHAINS;
    const void *x = row_at(dtype, job->at[NORM_X], row);
    const double_row r = {.dtype = dtype,
                          .sums = sums,
                          .x = x,
                          .dy = row_at(dtype, job->at[NORM_DY], row),
                          .weight = job->weight,
                          .statistics = double_statistics_of(dtype, job, x)};
    double_sums chains = {{0}, {0}};
    for (int64_t i = 0; i < whole; i += DOUBLE_CHAINS)
        add_gradients(&r, i, DOUBLE_CHAINS, &chains);
    double_sums all = chains;
    add_gradients(&r, whole, width - whole, &all);
    const double mean = job->centered ? mean_of_chains(all.first, width) : 0,
                 along = mean_of_chains(all.second, width);
    void *restrict dweight = job->dweight, *restrict dbias = job->dbias;
    for (int64_t i = 0; dweight && i < width; i++) {
        const double dy = element_get(dtype, r.dy, i),
                     n = double_normalized(dtype, x, i, &r.statistics);
        element_set(sums, dweight, i, element_get(sums, dweight, i) + dy * n);
        element_set(sums, dbias, i, element_get(sums, dbias, i) + dy);
    }
    const void *dsum = job->at[NORM_DSUM].data ? row_at(dtype, job->at[NORM_DSUM], row) : NULL;
    void *dx = row_at(dtype, job->at[NORM_DX], row);
    for (int64_t i = 0; i < width; i++) {
        double g = weighted_gradient(&r, i) - mean;
        g -= along * double_normalized(dtype, x, i, &r.statistics);
        g = g * r.statistics.scale * r.statistics.unit;
        element_set(dtype, dx, i, dsum ? g + element_get(dtype, dsum, i) : g);
    }
}
