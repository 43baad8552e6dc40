/* The statistics of a block of rows, for a norm and for its gradient.
 *
 * One pass gathers each row's sums in vectors. These are then folded so that a lane holds a row,
 * and the rows share each division and square root. Sums of x and of its square give the variance
 * only if the mean is small beside the deviation; other rows are measured again from their mean. */
#pragma once

#include <float.h>

#include "kernels/body/rows.h"

enum {
    /* A small block is still in the first cache when it is written, and with AVX-512 a single fold
     * runs beside the stores before it. With AVX2 it pays more to wait less often for the
     * divisions. The bytes are those of x. */
    BLOCK_ROWS = VF_LANES == 16 ? 16 : 32,
    BLOCK_BYTES = VF_LANES == 8 ? 16384 : 8192,
};

/* With d = x - center, and g = dy * weight. */
enum { SUM_D, SUM_DD, SUM_G, SUM_GD, SUM_COUNT };

static inline int sums_used(bool is_gradient) { return is_gradient ? SUM_COUNT : SUM_G; }

typedef struct {
    int64_t first, rows;
    vf sums[SUM_COUNT][BLOCK_ROWS];
    /* The mean is center + residue. Without has_residues the residues are not set. */
    float center[BLOCK_ROWS], residue[BLOCK_ROWS];
    float scale[BLOCK_ROWS],
        deviation[BLOCK_ROWS];                     /* a scale of 0 marks a row that needs doubles */
    float slope[BLOCK_ROWS], constant[BLOCK_ROWS]; /* dx = g scale + (mean - x) slope + constant */
    bool has_residues;
} norm_block;

static inline int64_t block_rows_of(const norm_rows *job) {
    const int64_t bytes = job->width * dtype_bytes(job->dtype);
    int64_t rows = BLOCK_ROWS;
    while (rows > 1 && rows * bytes > BLOCK_BYTES)
        rows /= 2;
    return rows;
}

/* Of the VF_LANES rows from r on. */
ALWAYS_INLINE vf mean_of(const norm_block *block, int sum, int64_t r, vf per_element) {
    return vf_mul(vf_lane_sums(block->sums[sum] + r), per_element);
}

/* Sets the slopes and the constants. Returns 1 for a row whose slope is too small for a float. */
ALWAYS_INLINE vf fold_gradient_sums(const norm_rows *job, norm_block *block, int64_t r, vf residue,
                                    vf scale, vf per_element) {
    const vf zero = vf_zero(),
             mean_g = job->centered ? mean_of(block, SUM_G, r, per_element) : zero;
    const vf along = vf_fnma(residue, mean_g, mean_of(block, SUM_GD, r, per_element));
    const vf slope = vf_mul(vf_mul(along, scale), vf_mul(scale, scale));
    vf_store(block->slope + r, slope);
    vf_store(block->constant + r, vf_fnma(mean_g, scale, zero));
    return vf_if_less(vf_magnitude(slope), vf_splat(FLT_MIN),
                      vf_if_less(zero, vf_magnitude(along), vf_splat(1), zero), zero);
}

/* Of the VF_LANES rows from r on, but for their centers. Returns 1 for a row whose sums do not give
 * its statistics, and else 0. */
ALWAYS_INLINE vf fold_rows(bool is_gradient, const norm_rows *job, norm_block *block, int64_t r,
                           vf per_element, vf epsilon, vf *residue) {
    const vf zero = vf_zero(), one = vf_splat(1),
             mean = job->centered ? mean_of(block, SUM_D, r, per_element) : zero;
    const vf variance = vf_fnma(mean, mean, mean_of(block, SUM_DD, r, per_element));
    const vf square = vf_add(variance, epsilon), deviation = vf_sqrt(square),
             scale = vf_div(one, deviation);
    /* The second operand keeps a residue whose square underflows from passing as none. */
    const vf lost = vf_max(vf_mul(mean, mean), vf_min(vf_magnitude(mean), vf_splat(0x1p-100f)));
    vf failed = vf_if_less(vf_mul(variance, vf_splat(8)), lost, one, zero);
    failed = vf_if_less(vf_splat(0x1p-60f), square, failed, one); /* slopes go as 1 / square */
    failed = vf_if_less(square, vf_splat(0x1p60f), failed, one);
    if (is_gradient)
        failed = vf_max(failed, fold_gradient_sums(job, block, r, mean, scale, per_element));
    else
        vf_store(block->deviation + r, deviation);
    vf_store(block->scale + r, scale);
    *residue = mean;
    return failed;
}

/* For sums around 0. Returns whether those have served all rows, as they nearly always do. */
ALWAYS_INLINE bool fold_plain_sums(bool is_gradient, const norm_rows *job, norm_block *block) {
    const vf per_element = vf_splat(1 / (float)job->width), epsilon = vf_splat((float)job->epsilon);
    vf failures = vf_zero(), mean;
    for (int64_t r = 0; r < block->rows; r += VF_LANES) {
        const vf failed = fold_rows(is_gradient, job, block, r, per_element, epsilon, &mean);
        failures = vf_max(failures, vf_keep_upto(failed, block->rows - r, vf_zero()));
        vf_store(block->center + r, mean);
    }
    block->has_residues = false;
    return vf_max_lanes(failures) == 0;
}

/* For sums around the centers. Marks the rows that failed, and moves their centers to their means.
 * Returns whether there are none. */
ALWAYS_INLINE bool fold_shifted_sums(bool is_gradient, const norm_rows *job, norm_block *block) {
    const vf per_element = vf_splat(1 / (float)job->width), epsilon = vf_splat((float)job->epsilon),
             zero = vf_zero();
    vf failures = zero, residue;
    for (int64_t r = 0; r < block->rows; r += VF_LANES) {
        const vf failed = fold_rows(is_gradient, job, block, r, per_element, epsilon, &residue);
        failures = vf_max(failures, vf_keep_upto(failed, block->rows - r, zero));
        vf_store(block->center + r, vf_fma(failed, residue, vf_load(block->center + r)));
        vf_store(block->residue + r, residue);
        vf_store(block->scale + r, vf_if_less(zero, failed, zero, vf_load(block->scale + r)));
    }
    return vf_max_lanes(failures) == 0;
}

/* Before the first block. Later ones find leftovers in the lanes that they do not use. */
ALWAYS_INLINE void clear_unused_sums(bool is_gradient, int64_t rows, norm_block *block) {
    for (int64_t r = rows; r % VF_LANES; r++)
        for (int sum = 0; sum < sums_used(is_gradient); sum++)
            block->sums[sum][r] = vf_zero();
}

/* After the last fold: a row that was measured once has its whole mean in the residue. */
ALWAYS_INLINE void settle_centers(norm_block *block) {
    for (int64_t r = 0; r < block->rows; r += VF_LANES) {
        const vf center = vf_load(block->center + r), residue = vf_load(block->residue + r),
                 zero = vf_zero();
        const vf is_moved = vf_abs(center);
        vf_store(block->center + r, vf_if_less(zero, is_moved, center, residue));
        vf_store(block->residue + r, vf_if_less(zero, is_moved, residue, zero));
    }
}

/* In place of the folds, for the gradient of an x that is normalized already. */
ALWAYS_INLINE void fold_with_known_scales(const norm_rows *job, norm_block *block) {
    const vf per_element = vf_splat(1 / (float)job->width);
    block->has_residues = false;
    for (int64_t r = 0; r < block->rows; r += VF_LANES) {
        const vf scale = vf_load_upto(job->scale + block->first + r, block->rows - r),
                 mean_g = job->centered ? mean_of(block, SUM_G, r, per_element) : vf_zero();
        vf_store(block->center + r, vf_zero());
        vf_store(block->scale + r, scale);
        vf_store(block->slope + r, vf_mul(mean_of(block, SUM_GD, r, per_element), scale));
        vf_store(block->constant + r, vf_fnma(mean_g, scale, vf_zero()));
    }
}

static inline bool is_hard(const norm_block *block, int64_t r) { return block->scale[r] == 0; }

static inline void report_statistics(const norm_rows *job, const norm_block *block) {
    for (int64_t r = 0; r < block->rows && (job->mean || job->deviation || job->scale);
         r += VF_LANES) {
        const int64_t at = block->first + r, left = block->rows - r;
        const vf mean = vf_add(vf_load(block->center + r),
                               block->has_residues ? vf_load(block->residue + r) : vf_zero());
        if (job->mean)
            vf_store_upto((float *)job->mean + at, mean, left);
        if (job->deviation)
            vf_store_upto((float *)job->deviation + at, vf_load(block->deviation + r), left);
        if (job->scale)
            vf_store_upto(job->scale + at, vf_load(block->scale + r), left);
    }
}
