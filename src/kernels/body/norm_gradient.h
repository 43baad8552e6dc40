/* With g = dy * weight and n the normalized row, dx = (g - mean(g) - n mean(g n)) / deviation.
 * RMSNorm has no mean(g). The statistics are found anew, in the pass that the means need anyway. */
#pragma once

#include "kernels/body/norm_double.h"
#include "kernels/body/norm_statistics.h"

typedef struct {
    char *x[2], *dy[2], *dsum[2], *dx[2];
    mean_pair means;
    vf scale[2], slope[2], constant[2];
    const float *weight;
    float *dweight, *dbias;
    bool has_dsum, has_second;
} gradient_pair;

ALWAYS_INLINE void write_gradient_vectors(write_kind kind, const gradient_pair *pair, int64_t i,
                                          int64_t left) {
    const bool has_sums = kind.is_usual || pair->dweight;
    const vf weight =
        kind.is_usual || pair->weight ? vf_held(vf_load_upto(pair->weight + i, left)) : vf_splat(1);
    vf offset[2], dy[2], scaled[2], dx[2];
    UNROLL
    for (int r = 0; r < 2; r++) {
        offset[r] = below_mean(vf_load_as(kind.dtype, pair->x[r], i, left), &pair->means, r);
        dy[r] = vf_held(vf_load_as(kind.dtype, pair->dy[r], i, left));
        scaled[r] = vf_mul(dy[r], pair->scale[r]);
    }
    if (has_sums) {
        vf dweight = vf_fnma(scaled[0], offset[0], vf_load_upto(pair->dweight + i, left)),
           dbias = vf_add(dy[0], vf_load_upto(pair->dbias + i, left));
        if (pair->has_second)
            dweight = vf_fnma(scaled[1], offset[1], dweight), dbias = vf_add(dy[1], dbias);
        vf_store_upto(pair->dweight + i, dweight, left);
        vf_store_upto(pair->dbias + i, dbias, left);
    }
    UNROLL
    for (int r = 0; r < 2; r++) {
        dx[r] = vf_fma(scaled[r], weight, vf_fma(offset[r], pair->slope[r], pair->constant[r]));
        if (pair->has_dsum)
            dx[r] = vf_add(dx[r], vf_load_as(kind.dtype, pair->dsum[r], i, left));
    }
    store_pair(kind.dtype, pair->dx, i, dx, left, kind.streams);
}

static __attribute__((noinline, cold)) void write_hard_gradient(const norm_rows *job, int64_t row) {
    norm_gradient_in_double(job->dtype, ORTHIC_FLOAT32, job, row);
}

/* Also fetches the next block. */
ALWAYS_INLINE void write_gradient_block(write_kind kind, const norm_rows *job,
                                        const norm_block *block) {
    const strided_rows x = job->at[NORM_X], dy = job->at[NORM_DY], dsum = job->at[NORM_DSUM],
                       dx = job->at[NORM_DX];
    const int64_t width = job->width, first = block->first, rows = block->rows;
    gradient_pair pair = {.weight = job->weight,
                          .dweight = job->dweight,
                          .dbias = job->dbias,
                          .has_dsum = !kind.is_usual && dsum.data};
    for (int64_t r = 0; r < rows; r++) {
        if (!kind.is_usual && is_hard(block, r)) {
            write_hard_gradient(job, first + r);
            continue;
        }
        const bool has_second = pair.has_second = has_partner(kind, block, r);
        point_at_pair(kind.dtype, x, first + r, has_second, pair.x);
        point_at_pair(kind.dtype, dy, first + r, has_second, pair.dy);
        point_at_pair(kind.dtype, dx, first + r, has_second, pair.dx);
        if (pair.has_dsum)
            point_at_pair(kind.dtype, dsum, first + r, has_second, pair.dsum);
        pair.means = means_of(kind, block, r, has_second);
        splat_pair(block->scale + r, has_second, pair.scale);
        splat_pair(block->slope + r, has_second, pair.slope);
        splat_pair(block->constant + r, has_second, pair.constant);
        int64_t i = 0;
        for (; i + PAIR_STEP <= width; i += PAIR_STEP) {
            if (kind.prefetches) {
                prefetch_pair(kind.dtype, pair.x, i, rows * x.stride);
                prefetch_pair(kind.dtype, pair.dy, i, rows * dy.stride);
            }
            write_gradient_vectors(kind, &pair, i, VF_LANES);
            write_gradient_vectors(kind, &pair, i + VF_LANES, VF_LANES);
        }
        for (; !kind.is_usual && i < width; i += VF_LANES)
            write_gradient_vectors((write_kind){kind.dtype}, &pair, i, width - i);
        r += has_second;
    }
}

/* For an x that is normalized already. */
ALWAYS_INLINE void measure_gradient_alone(orthic_dtype dtype, const norm_rows *job,
                                          norm_block *block) {
    const vf per_element = vf_splat(1 / (float)job->width);
    gather_sums((pass_kind){dtype, true}, job, job->at[NORM_X], block);
    block->has_hard_rows = block->has_residues = false;
    for (int64_t r = 0; r < block->rows; r += VF_LANES) {
        const vf scale = vf_load_upto(job->scale + block->first + r, block->rows - r),
                 mean_g = job->centered ? mean_of(block, SUM_G, r, per_element) : vf_zero();
        vf_store(block->center + r, vf_zero());
        vf_store(block->scale + r, scale);
        vf_store(block->slope + r, vf_mul(mean_of(block, SUM_GD, r, per_element), scale));
        vf_store(block->constant + r, vf_fnma(mean_g, scale, vf_zero()));
    }
}

ALWAYS_INLINE void norm_gradient_as(orthic_dtype dtype, const norm_rows *job) {
    const strided_rows dx = job->at[NORM_DX];
    const bool is_in_place = dx.data == job->at[NORM_DY].data ||
                             dx.data == job->at[NORM_DSUM].data || dx.data == job->at[NORM_X].data;
    const bool streams = job->streams && !is_in_place && can_stream(dtype, dx, job->width);
    const bool may_be_usual = job->weight && job->dweight && !job->at[NORM_DSUM].data;
    const int64_t most = block_rows_of(job);
    norm_block block;
    clear_unused_sums(true, min_i64(most, job->rows), &block);
    for (block.first = 0; block.first < job->rows; block.first += most) {
        block.rows = min_i64(most, job->rows - block.first);
        if (job->scale)
            measure_gradient_alone(dtype, job, &block);
        else
            measure_block(dtype, true, job, job->at[NORM_X], &block);
        const bool is_usual = may_be_usual && is_usual_block(job, &block);
        if (is_usual && !streams)
            write_gradient_block((write_kind){dtype, true, job->prefetches}, job, &block);
        else if (is_usual)
            write_gradient_block((write_kind){dtype, true, true, true}, job, &block);
        else
            write_gradient_block((write_kind){dtype, false, job->prefetches, streams}, job, &block);
    }
    if (streams)
        stream_fence();
}

static void norm_gradient(const norm_rows *job) {
    if (job->dtype == ORTHIC_FLOAT64)
        for (int64_t row = 0; row < job->rows; row++)
            norm_gradient_in_double(ORTHIC_FLOAT64, ORTHIC_FLOAT64, job, row);
    else if (job->width == 1 && !job->scale) /* its terms must cancel exactly */
        for (int64_t row = 0; row < job->rows; row++)
            write_hard_gradient(job, row);
    else if (job->dtype == ORTHIC_FLOAT32)
        norm_gradient_as(ORTHIC_FLOAT32, job);
    else if (job->dtype == ORTHIC_BFLOAT16)
        norm_gradient_as(ORTHIC_BFLOAT16, job);
    else
        norm_gradient_as(ORTHIC_FLOAT16, job);
}
