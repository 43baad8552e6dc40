/* LayerNorm and RMSNorm, and their gradients, a block of rows at a time. The gradient finds the
 * statistics anew, in the pass that its own means need anyway. */
#pragma once

#include "kernels/body/norm_double.h"
#include "kernels/body/norm_pass.h"

enum { MOST_ATTEMPTS = 3 };

static __attribute__((noinline, cold)) void write_hard_row(const norm_walk *walk, int64_t row) {
    const norm_rows *job = walk->job;
    if (job->at[NORM_DY].data)
        norm_gradient_in_double(job->dtype, ORTHIC_FLOAT32, job, row);
    else
        norm_in_double(job->dtype, ORTHIC_FLOAT32, job, walk->x, row);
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

ALWAYS_INLINE norm_walk walk_of(pass_kind kind, const norm_rows *job) {
    norm_walk walk = {
        .job = job, .x = input_of(job), .out = job->at[kind.is_gradient ? NORM_DX : NORM_Y]};
    if (!job->streams || VF_LANES == 1 || job->width % (2 * VF_LANES) != 0)
        return walk;
    const void *inputs[] = {walk.x.data, job->at[NORM_DY].data, job->at[NORM_DSUM].data};
    int lean = 0;
    walk.streams = can_stream(kind.dtype, walk.out, job->width);
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        walk.streams &= inputs[i] != walk.out.data;
        lean += inputs[i] ? aliasing_of(inputs[i], walk.out.data) : 0;
    }
    walk.writes_backwards = lean > 0;
    return walk;
}

/* `kind` has only the dtype and the direction, here and below. */
ALWAYS_INLINE void begin_block(pass_kind kind, const norm_rows *job, int64_t first, int64_t most,
                               norm_block *block) {
    block->first = first, block->rows = min_i64(most, job->rows - first);
    for (int64_t r = 0; !kind.is_gradient && job->at[NORM_RESIDUAL].data && r < block->rows; r++)
        add_residual(kind.dtype, job, first + r);
}

/* For a block whose first sums have failed a row. */
ALWAYS_INLINE void measure_again(pass_kind kind, const norm_walk *walk, norm_block *block) {
    kind.gathers = kind.is_shifted = true;
    for (int64_t r = 0; r < block->rows; r += VF_LANES)
        vf_store(block->center + r, vf_zero());
    for (int attempt = 1; !fold_shifted_sums(kind.is_gradient, walk->job, block) &&
                          walk->job->centered && attempt < MOST_ATTEMPTS;
         attempt++)
        pass_rows(kind, walk, NULL, block, 0, block->rows);
    settle_centers(block);
    block->has_residues = true;
}

/* From the first sums to the statistics. */
ALWAYS_INLINE void finish_statistics(pass_kind kind, const norm_walk *walk, norm_block *block) {
    const norm_rows *job = walk->job;
    if (kind.is_gradient && job->scale)
        fold_with_known_scales(job, block);
    else if (__builtin_expect(!fold_plain_sums(kind.is_gradient, job, block), 0))
        measure_again(kind, walk, block);
    if (!kind.is_gradient)
        report_statistics(job, block);
}

ALWAYS_INLINE pass_kind writing(pass_kind kind, bool gathers, bool streams, bool is_usual) {
    kind.writes = true, kind.gathers = gathers, kind.streams = streams, kind.is_usual = is_usual;
    return kind;
}

/* Returns how many rows of `next` it has gathered meanwhile. */
ALWAYS_INLINE int64_t write_block(pass_kind kind, const norm_walk *walk, const norm_block *block,
                                  norm_block *next) {
    const norm_rows *job = walk->job;
    if (__builtin_expect(block->has_residues, 0)) {
        kind.writes = kind.has_residues = true;
        for (int64_t r = 0; r < block->rows; r++)
            if (is_hard(block, r))
                write_hard_row(walk, block->first + r);
            else
                pass_rows(kind, walk, block, NULL, r, r + 1);
        return 0;
    }
    const bool is_usual =
        job->weight && job->width % (2 * VF_LANES) == 0 &&
        (kind.is_gradient ? job->dweight && !job->at[NORM_DSUM].data : job->bias != NULL);
    const int64_t both = next->rows;
    if (walk->streams) {
        pass_rows(writing(kind, true, true, false), walk, block, next, 0, both);
        pass_rows(writing(kind, false, true, false), walk, block, NULL, both, block->rows);
        return both;
    }
    if (is_usual)
        pass_rows(writing(kind, true, false, true), walk, block, next, 0, both);
    else
        pass_rows(writing(kind, true, false, false), walk, block, next, 0, both);
    pass_rows(writing(kind, false, false, false), walk, block, NULL, both, block->rows);
    return both;
}

ALWAYS_INLINE void norm_blocks(pass_kind kind, const norm_rows *job) {
    const norm_walk walk = walk_of(kind, job);
    const int64_t most = block_rows_of(job);
    pass_kind gathering = kind;
    gathering.gathers = true;
    norm_block blocks[2], *block = blocks, *next = blocks + 1;
    clear_unused_sums(kind.is_gradient, min_i64(most, job->rows), block);
    if (job->rows > most)
        clear_unused_sums(kind.is_gradient, min_i64(most, job->rows - most), next);
    begin_block(kind, job, 0, most, block);
    for (int64_t gathered = 0; block->rows > 0;) {
        pass_rows(gathering, &walk, NULL, block, gathered, block->rows);
        finish_statistics(kind, &walk, block);
        begin_block(kind, job, block->first + block->rows, most, next);
        gathered = write_block(kind, &walk, block, next);
        norm_block *written = block;
        block = next, next = written;
    }
    if (walk.streams)
        stream_fence();
}

ALWAYS_INLINE void norm_in_floats(bool is_gradient, const norm_rows *job) {
    if (job->dtype == ORTHIC_FLOAT32)
        norm_blocks((pass_kind){.dtype = ORTHIC_FLOAT32, .is_gradient = is_gradient}, job);
    else if (job->dtype == ORTHIC_BFLOAT16)
        norm_blocks((pass_kind){.dtype = ORTHIC_BFLOAT16, .is_gradient = is_gradient}, job);
    else
        norm_blocks((pass_kind){.dtype = ORTHIC_FLOAT16, .is_gradient = is_gradient}, job);
}

static void norm(const norm_rows *job) {
    if (job->dtype != ORTHIC_FLOAT64)
        norm_in_floats(false, job);
    for (int64_t row = 0; job->dtype == ORTHIC_FLOAT64 && row < job->rows; row++) {
        if (job->at[NORM_RESIDUAL].data)
            add_residual(ORTHIC_FLOAT64, job, row);
        norm_in_double(ORTHIC_FLOAT64, ORTHIC_FLOAT64, job, input_of(job), row);
    }
}

static void norm_gradient(const norm_rows *job) {
    if (job->dtype == ORTHIC_FLOAT64)
        for (int64_t row = 0; row < job->rows; row++)
            norm_gradient_in_double(ORTHIC_FLOAT64, ORTHIC_FLOAT64, job, row);
    else if (job->width == 1 && !job->scale) /* its terms must cancel exactly */
        for (int64_t row = 0; row < job->rows; row++)
            write_hard_row(&(norm_walk){.job = job}, row);
    else
        norm_in_floats(true, job);
}
