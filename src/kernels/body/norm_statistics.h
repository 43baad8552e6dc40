/* The statistics of a block of rows, for a norm and for its gradient.
 *
 * One pass gathers each row's sums in vectors. These are then folded so that a lane holds a row,
 * and the rows share each division and square root. Sums of x and of its square give the variance
 * only if the mean is small beside the deviation; other rows are measured again from their mean. */
#pragma once

#include <float.h>

#include "kernels/body/row_pairs.h"

enum {
    BLOCK_ROWS = 32,
    BLOCK_BYTES = 8192, /* of x, which the second pass should find in the first cache */
    PIECE_ELEMENTS = 128 * VF_LANES, /* keeps the chains of additions short */
    MOST_ATTEMPTS = 3,
};

/* With d = x - center, and g = dy * weight. */
enum { SUM_D, SUM_DD, SUM_G, SUM_GD, SUM_COUNT };

static inline int sums_used(bool is_gradient) { return is_gradient ? SUM_COUNT : SUM_G; }

typedef struct {
    int64_t first, rows;
    vf sums[SUM_COUNT][BLOCK_ROWS];
    /* The mean is center + residue. In a row that needed no second look, the residue is 0. */
    float center[BLOCK_ROWS], residue[BLOCK_ROWS];
    float scale[BLOCK_ROWS],
        deviation[BLOCK_ROWS];                     /* a scale of 0 marks a row that needs doubles */
    float slope[BLOCK_ROWS], constant[BLOCK_ROWS]; /* dx = g scale + (mean - x) slope + constant */
    bool has_residues, has_hard_rows;
} norm_block;

/* What a pass is compiled for. */
typedef struct {
    orthic_dtype dtype;
    bool is_gradient;
    bool sums_d;
    bool is_shifted; /* otherwise all centers are 0 */
} pass_kind;

typedef struct {
    char *x[2], *dy[2];
    vf center[2];
    const float *weight;
} row_pair;

static inline int64_t block_rows_of(const norm_rows *job) {
    const int64_t bytes = job->width * dtype_bytes(job->dtype);
    int64_t rows = BLOCK_ROWS;
    while (rows > 2 && rows * bytes > BLOCK_BYTES)
        rows /= 2;
    return rows;
}

ALWAYS_INLINE void add_vectors(pass_kind kind, const row_pair *pair, int64_t i, int64_t left,
                               vf sums[2][SUM_COUNT]) {
    const vf weight = kind.is_gradient && pair->weight
                          ? vf_held(vf_load_upto(pair->weight + i, left))
                          : vf_splat(1);
    UNROLL
    for (int r = 0; r < 2; r++) {
        vf d = vf_held(vf_load_as(kind.dtype, pair->x[r], i, left));
        if (kind.is_shifted)
            d = vf_keep_upto(vf_sub(d, pair->center[r]), left, vf_zero());
        if (kind.sums_d)
            sums[r][SUM_D] = vf_add(sums[r][SUM_D], d);
        sums[r][SUM_DD] = vf_fma(d, d, sums[r][SUM_DD]);
        if (kind.is_gradient) {
            const vf g = vf_mul(vf_load_as(kind.dtype, pair->dy[r], i, left), weight);
            sums[r][SUM_G] = vf_add(sums[r][SUM_G], g);
            sums[r][SUM_GD] = vf_fma(g, d, sums[r][SUM_GD]);
        }
    }
}

/* Over columns start .. end - 1, for rows r and r + 1 of the block. */
ALWAYS_INLINE void add_piece(pass_kind kind, const row_pair *pair, int64_t start, int64_t end,
                             norm_block *block, int64_t r) {
    vf even[2][SUM_COUNT], odd[2][SUM_COUNT]; /* the gradient has chains enough without `odd` */
    UNROLL
    for (int i = 0; i < 2 * SUM_COUNT; i++)
        even[i % 2][i / 2] = odd[i % 2][i / 2] = vf_zero();
    int64_t i = start;
    for (; i + PAIR_STEP <= end; i += PAIR_STEP) {
        add_vectors(kind, pair, i, VF_LANES, even);
        add_vectors(kind, pair, i + VF_LANES, VF_LANES, kind.is_gradient ? even : odd);
    }
    for (; i < end; i += VF_LANES)
        add_vectors(kind, pair, i, end - i, even);
    const int count = 2 * sums_used(kind.is_gradient);
    UNROLL
    for (int j = 0; j < count; j++) {
        vf sum = even[j % 2][j / 2], *place = &block->sums[j / 2][r + j % 2];
        if (!kind.is_gradient)
            sum = vf_add(sum, odd[j % 2][j / 2]);
        *place = start > 0 ? vf_add(*place, sum) : sum;
    }
}

ALWAYS_INLINE void gather_sums(pass_kind kind, const norm_rows *job, strided_rows x,
                               norm_block *block) {
    const int64_t width = job->width, rows = block->rows, first = block->first;
    const int64_t piece = PIECE_ELEMENTS * (1 + width / (256 * PIECE_ELEMENTS));
    const strided_rows dy = job->at[NORM_DY];
    row_pair pair = {.weight = job->weight};
    for (int64_t start = 0; start < width; start += piece)
        for (int64_t r = 0; r < rows; r += 2) {
            const bool has_second = r + 1 < rows;
            point_at_pair(kind.dtype, x, first + r, has_second, pair.x);
            if (kind.is_gradient)
                point_at_pair(kind.dtype, dy, first + r, has_second, pair.dy);
            if (kind.is_shifted)
                splat_pair(block->center + r, has_second, pair.center);
            add_piece(kind, &pair, start, min_i64(width, start + piece), block, r);
        }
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
    return vf_if_less(vf_abs(slope), vf_splat(FLT_MIN),
                      vf_if_less(zero, vf_abs(along), vf_splat(1), zero), zero);
}

/* Moves the centers of the rows that failed to their means. Returns whether there are such rows. */
ALWAYS_INLINE bool fold_sums(bool is_gradient, const norm_rows *job, norm_block *block) {
    const vf per_element = vf_splat(1 / (float)job->width), epsilon = vf_splat((float)job->epsilon),
             zero = vf_zero(), one = vf_splat(1);
    vf failures = zero;
    for (int64_t r = 0; r < block->rows; r += VF_LANES) {
        const vf residue = job->centered ? mean_of(block, SUM_D, r, per_element) : zero;

        const vf variance = vf_fnma(residue, residue, mean_of(block, SUM_DD, r, per_element));
        const vf square = vf_add(variance, epsilon), deviation = vf_sqrt(square);
        /* The second operand keeps a residue whose square underflows from passing as none. */
        const vf lost =
            vf_max(vf_mul(residue, residue), vf_min(vf_abs(residue), vf_splat(0x1p-100f)));
        vf failed = vf_if_less(vf_mul(variance, vf_splat(8)), lost, one, zero);
        failed = vf_if_less(vf_splat(0x1p-60f), square, failed, one); /* slopes go as 1 / square */
        failed = vf_if_less(square, vf_splat(0x1p60f), failed, one);
        vf scale = vf_div(one, deviation);
        if (is_gradient)
            failed = vf_max(failed, fold_gradient_sums(job, block, r, residue, scale, per_element));
        scale = vf_if_less(failed, one, scale, zero);
        failures = vf_max(failures, vf_keep_upto(failed, block->rows - r, zero));
        const vf center = vf_load(block->center + r);
        vf_store(block->center + r, vf_fma(failed, residue, center));
        vf_store(block->residue + r, residue);
        vf_store(block->scale + r, scale);
        vf_store(block->deviation + r, deviation);
    }
    return vf_max_lanes(failures) > 0;
}

/* Before the first block. Later ones find leftovers in the lanes that they do not use. */
ALWAYS_INLINE void clear_unused_sums(bool is_gradient, int64_t rows, norm_block *block) {
    for (int64_t r = rows; r % VF_LANES; r++)
        for (int sum = 0; sum < sums_used(is_gradient); sum++)
            block->sums[sum][r] = vf_zero();
}

ALWAYS_INLINE void measure_block(orthic_dtype dtype, bool is_gradient, const norm_rows *job,
                                 strided_rows x, norm_block *block) {
    for (int64_t r = 0; r < block->rows; r += VF_LANES)
        vf_store(block->center + r, vf_zero());
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        if (attempt > 0)
            gather_sums((pass_kind){dtype, is_gradient, true, true}, job, x, block);
        else if (job->centered)
            gather_sums((pass_kind){dtype, is_gradient, true}, job, x, block);
        else
            gather_sums((pass_kind){dtype, is_gradient}, job, x, block);
        block->has_hard_rows = fold_sums(is_gradient, job, block);
        block->has_residues = attempt > 0;
        if (!block->has_hard_rows || !job->centered)
            break;
    }
    for (int64_t r = 0; r < block->rows; r += VF_LANES) {
        const vf center = vf_load(block->center + r), residue = vf_load(block->residue + r),
                 zero = vf_zero();
        const vf is_moved = vf_abs(center);
        vf_store(block->center + r, vf_if_less(zero, is_moved, center, residue));
        vf_store(block->residue + r, vf_if_less(zero, is_moved, residue, zero));
    }
}

static inline bool is_hard(const norm_block *block, int64_t r) {
    return block->has_hard_rows && block->scale[r] == 0;
}

/* What the second pass is compiled for. The usual block has whole pairs of whole steps, all
 * weights, and neither residues nor hard rows. It gets loops without those questions. */
typedef struct {
    orthic_dtype dtype;
    bool is_usual;
    bool prefetches, streams;
} write_kind;

static inline bool is_usual_block(const norm_rows *job, const norm_block *block) {
    return VF_LANES > 1 && block->rows % 2 == 0 && job->width % PAIR_STEP == 0 &&
           !block->has_residues && !block->has_hard_rows;
}

/* Whether row r is written together with the next. */
ALWAYS_INLINE bool has_partner(write_kind kind, const norm_block *block, int64_t r) {
    return kind.is_usual || (r + 1 < block->rows && !is_hard(block, r + 1));
}

typedef struct {
    vf center[2], residue[2];
    bool has_residues;
} mean_pair;

ALWAYS_INLINE mean_pair means_of(write_kind kind, const norm_block *block, int64_t r,
                                 bool has_second) {
    mean_pair means = {.has_residues = !kind.is_usual && block->has_residues};
    splat_pair(block->center + r, has_second, means.center);
    if (means.has_residues)
        splat_pair(block->residue + r, has_second, means.residue);
    return means;
}

/* mean - x. In this order x can come straight from memory. */
ALWAYS_INLINE vf below_mean(vf x, const mean_pair *means, int r) {
    const vf offset = vf_sub(means->center[r], x);
    return means->has_residues ? vf_add(offset, means->residue[r]) : offset;
}
