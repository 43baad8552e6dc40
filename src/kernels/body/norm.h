/* LayerNorm and RMSNorm. */
#pragma once

#include "kernels/body/norm_double.h"
#include "kernels/body/norm_statistics.h"

typedef struct {
    char *x[2], *y[2];
    mean_pair means;
    vf scale[2];
    const float *weight, *bias;
} output_pair;

ALWAYS_INLINE void write_vectors(write_kind kind, const output_pair *pair, int64_t i,
                                 int64_t left) {
    const vf weight = kind.is_usual || pair->weight ? vf_held(vf_load_upto(pair->weight + i, left))
                                                    : vf_splat(1),
             bias = kind.is_usual || pair->bias ? vf_held(vf_load_upto(pair->bias + i, left))
                                                : vf_zero();
    vf values[2];
    UNROLL
    for (int r = 0; r < 2; r++) {
        const vf offset = below_mean(vf_load_as(kind.dtype, pair->x[r], i, left), &pair->means, r);
        values[r] = vf_fnma(vf_mul(offset, pair->scale[r]), weight, bias);
    }
    store_pair(kind.dtype, pair->y, i, values, left, kind.streams);
}

static __attribute__((noinline, cold)) void write_hard_row(const norm_rows *job, strided_rows x,
                                                           int64_t row) {
    norm_in_double(job->dtype, ORTHIC_FLOAT32, job, x, row);
}

/* Also fetches the next block. */
ALWAYS_INLINE void write_block(write_kind kind, const norm_rows *job, strided_rows x,
                               const norm_block *block) {
    const strided_rows y = job->at[NORM_Y];
    const int64_t width = job->width, first = block->first, rows = block->rows;
    output_pair pair = {.weight = job->weight, .bias = job->bias};
    for (int64_t r = 0; r < rows; r++) {
        if (!kind.is_usual && is_hard(block, r)) {
            write_hard_row(job, x, first + r);
            continue;
        }
        const bool has_second = has_partner(kind, block, r);
        point_at_pair(kind.dtype, x, first + r, has_second, pair.x);
        point_at_pair(kind.dtype, y, first + r, has_second, pair.y);
        pair.means = means_of(kind, block, r, has_second);
        splat_pair(block->scale + r, has_second, pair.scale);
        int64_t i = 0;
        for (; i + PAIR_STEP <= width; i += PAIR_STEP) {
            if (kind.prefetches)
                prefetch_pair(kind.dtype, pair.x, i, rows * x.stride);
            write_vectors(kind, &pair, i, VF_LANES);
            write_vectors(kind, &pair, i + VF_LANES, VF_LANES);
        }
        for (; !kind.is_usual && i < width; i += VF_LANES)
            write_vectors((write_kind){kind.dtype}, &pair, i, width - i);
        r += has_second;
    }
}

static inline void report_statistics(const norm_rows *job, const norm_block *block) {
    for (int64_t r = 0; r < block->rows && (job->mean || job->deviation || job->scale);
         r += VF_LANES) {
        const int64_t at = block->first + r, left = block->rows - r;
        const vf mean = vf_add(vf_load(block->center + r), vf_load(block->residue + r));
        if (job->mean)
            vf_store_upto((float *)job->mean + at, mean, left);
        if (job->deviation)
            vf_store_upto((float *)job->deviation + at, vf_load(block->deviation + r), left);
        if (job->scale)
            vf_store_upto(job->scale + at, vf_load(block->scale + r), left);
    }
}

/* Where the rows to be normalized are. Without a place of its own, the sum waits in y. */
static inline strided_rows input_of(const norm_rows *job) {
    return job->at[!job->at[NORM_RESIDUAL].data ? NORM_X
                   : job->at[NORM_SUM].data     ? NORM_SUM
                                                : NORM_Y];
}

ALWAYS_INLINE void add_residual(orthic_dtype dtype, const norm_rows *job, int64_t row) {
    const void *x = row_at(dtype, job->at[NORM_X], row),
               *residual = row_at(dtype, job->at[NORM_RESIDUAL], row);
    void *sum = row_at(dtype, input_of(job), row);
    const int64_t width = job->width;
    for (int64_t i = 0; dtype == ORTHIC_FLOAT64 && i < width; i++)
        element_set(dtype, sum, i, element_get(dtype, x, i) + element_get(dtype, residual, i));
    for (int64_t i = 0; dtype != ORTHIC_FLOAT64 && i < width; i += VF_LANES) {
        const vf added =
            vf_add(vf_load_as(dtype, x, i, width - i), vf_load_as(dtype, residual, i, width - i));
        vf_store_as(dtype, sum, i, added, width - i, false);
    }
}

ALWAYS_INLINE void norm_as(orthic_dtype dtype, const norm_rows *job) {
    const strided_rows x = input_of(job), y = job->at[NORM_Y];
    const bool streams = job->streams && x.data != y.data && can_stream(dtype, y, job->width);
    const int64_t most = block_rows_of(job);
    norm_block block;
    clear_unused_sums(false, min_i64(most, job->rows), &block);
    for (block.first = 0; block.first < job->rows; block.first += most) {
        block.rows = min_i64(most, job->rows - block.first);
        for (int64_t r = 0; job->at[NORM_RESIDUAL].data && r < block.rows; r++)
            add_residual(dtype, job, block.first + r);
        measure_block(dtype, false, job, x, &block);
        report_statistics(job, &block);
        const bool is_usual = job->weight && job->bias && is_usual_block(job, &block);
        if (is_usual && !streams)
            write_block((write_kind){dtype, true, job->prefetches}, job, x, &block);
        else if (is_usual)
            write_block((write_kind){dtype, true, true, true}, job, x, &block);
        else
            write_block((write_kind){dtype, false, job->prefetches, streams}, job, x, &block);
    }
    if (streams)
        stream_fence();
}

static void norm(const norm_rows *job) {
    if (job->dtype == ORTHIC_FLOAT32)
        norm_as(ORTHIC_FLOAT32, job);
    else if (job->dtype == ORTHIC_BFLOAT16)
        norm_as(ORTHIC_BFLOAT16, job);
    else if (job->dtype == ORTHIC_FLOAT16)
        norm_as(ORTHIC_FLOAT16, job);
    for (int64_t row = 0; job->dtype == ORTHIC_FLOAT64 && row < job->rows; row++) {
        if (job->at[NORM_RESIDUAL].data)
            add_residual(ORTHIC_FLOAT64, job, row);
        norm_in_double(ORTHIC_FLOAT64, ORTHIC_FLOAT64, job, input_of(job), row);
    }
}
