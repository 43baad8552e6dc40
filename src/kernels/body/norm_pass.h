/* The inner loop of the norms and of their gradients. It writes a row of one block while it gathers
 * the sums of a row of the next, so that reading and writing memory overlap as in a copy.
 *
 * With g = dy * weight and n the normalized row, dx = (g - mean(g) - n mean(g n)) / deviation.
 * RMSNorm has no mean(g). */
#pragma once

#include "kernels/body/fetch.h"
#include "kernels/body/norm_statistics.h"

enum {
    PIECE_ELEMENTS = 128 * VF_LANES, /* keeps the chains of additions short */
    MOST_STEP_VECTORS = CACHE_LINE / sizeof(uint16_t) / VF_LANES + 1,
    PREFETCH_BYTES = 2048,
};

/* What a pass is compiled for. */
typedef struct {
    orthic_dtype dtype;
    bool is_gradient;
    bool gathers, is_shifted; /* without the shift, all centers are 0 */
    bool writes, has_residues, streams;
    bool is_usual; /* it has all weights and no dsum, so the loop tests for neither */
} pass_kind;

/* What the passes over a job's blocks share. */
typedef struct {
    const norm_rows *job;
    strided_rows x, out;
    bool streams, writes_backwards;
} norm_walk;

typedef struct {
    const float *weight, *bias;
    float *dweight, *dbias;
    bool prefetches, writes_backwards;
    /* Of the row that is gathered. */
    const char *next_x, *next_dy;
    vf next_center;
    /* Of the row that is written. */
    const char *x, *dy, *dsum;
    char *out;
    vf center, residue, scale, slope, constant;
} pass_row;

ALWAYS_INLINE vf weight_at(pass_kind kind, const pass_row *row, int64_t i, int64_t left) {
    return kind.is_usual || row->weight ? vf_load_upto(row->weight + i, left) : vf_splat(1);
}

ALWAYS_INLINE void gather_vector(pass_kind kind, const pass_row *row, int64_t i, int64_t left,
                                 vf sums[SUM_COUNT]) {
    vf d = vf_held(vf_load_as(kind.dtype, row->next_x, i, left));
    if (kind.is_shifted)
        d = vf_keep_upto(vf_sub(d, row->next_center), left, vf_zero());
    sums[SUM_D] = vf_add(sums[SUM_D], d);
    sums[SUM_DD] = vf_fma(d, d, sums[SUM_DD]);
    if (kind.is_gradient) {
        const vf g =
            vf_mul(vf_load_as(kind.dtype, row->next_dy, i, left), weight_at(kind, row, i, left));
        sums[SUM_G] = vf_add(sums[SUM_G], g);
        sums[SUM_GD] = vf_fma(g, d, sums[SUM_GD]);
    }
}

/* Of y, or of dx; the latter also adds to dweight and dbias. */
ALWAYS_INLINE vf result_vector(pass_kind kind, const pass_row *row, int64_t i, int64_t left) {
    const vf weight = weight_at(kind, row, i, left);
    /* mean - x. In this order x can come straight from memory. */
    vf offset = vf_sub(row->center, vf_load_as(kind.dtype, row->x, i, left));
    if (kind.has_residues)
        offset = vf_add(offset, row->residue);
    if (!kind.is_gradient)
        return vf_fnma(vf_mul(offset, row->scale), weight,
                       kind.is_usual || row->bias ? vf_load_upto(row->bias + i, left) : vf_zero());
    const vf dy = vf_held(vf_load_as(kind.dtype, row->dy, i, left)),
             scaled = vf_mul(dy, row->scale);
    if (kind.is_usual || row->dweight) {
        const vf dweight = vf_fnma(scaled, offset, vf_load_upto(row->dweight + i, left)),
                 dbias = vf_add(dy, vf_load_upto(row->dbias + i, left));
        vf_store_upto(row->dweight + i, dweight, left);
        vf_store_upto(row->dbias + i, dbias, left);
    }
    const vf dx = vf_fma(scaled, weight, vf_fma(offset, row->slope, row->constant));
    return !kind.is_usual && row->dsum ? vf_add(dx, vf_load_as(kind.dtype, row->dsum, i, left))
                                       : dx;
}

/* The vectors of one step: two, or a whole cache line if that is more and they are streamed. */
ALWAYS_INLINE int64_t step_vectors(pass_kind kind) {
    return kind.streams ? max_i64(2, CACHE_LINE / dtype_bytes(kind.dtype) / VF_LANES) : 2;
}

/* Gathers from column i on, and writes from column `at` on. The stores follow each other: a load
 * between two streaming stores to one line can send that line to memory in parts. */
ALWAYS_INLINE void take_step(pass_kind kind, const pass_row *row, int64_t i, int64_t at,
                             vf sums[2][SUM_COUNT]) {
    const int64_t vectors = step_vectors(kind), bytes = dtype_bytes(kind.dtype);
    if (kind.gathers && kind.writes && (kind.streams || row->prefetches))
        for (int64_t line = 0; line < vectors * VF_LANES * bytes; line += CACHE_LINE) {
            prefetch_past(row->next_x + i * bytes, PREFETCH_BYTES + line);
            if (kind.is_gradient)
                prefetch_past(row->next_dy + i * bytes, PREFETCH_BYTES + line);
            if (!kind.streams)
                prefetch_past(row->out + i * bytes, PREFETCH_BYTES + line);
        }
    vf results[MOST_STEP_VECTORS];
    UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        if (kind.gathers) /* the gradient has chains enough in one set of sums */
            gather_vector(kind, row, i + v * VF_LANES, VF_LANES,
                          sums[kind.is_gradient ? 0 : v % 2]);
        if (kind.writes)
            results[v] = result_vector(kind, row, at + v * VF_LANES, VF_LANES);
    }
    const int64_t stores = kind.writes ? vectors : 0;
    UNROLL
    for (int64_t v = 0; v < stores; v++)
        vf_store_as(kind.dtype, row->out, at + v * VF_LANES, results[v], VF_LANES, kind.streams);
}

/* Over columns start .. end - 1. The sums go to row r of `next`. */
ALWAYS_INLINE void pass_piece(pass_kind kind, const pass_row *row, int64_t start, int64_t end,
                              int64_t width, norm_block *next, int64_t r) {
    const int64_t step = step_vectors(kind) * VF_LANES;
    const bool is_backwards = kind.streams && row->writes_backwards;
    vf sums[2][SUM_COUNT];
    UNROLL
    for (int j = 0; j < 2 * SUM_COUNT; j++)
        sums[j % 2][j / 2] = vf_zero();
    int64_t i = start;
    for (int64_t at = is_backwards ? width - step - start : start; i + step <= end;
         i += step, at += is_backwards ? -step : step)
        take_step(kind, row, i, at, sums);
    for (; !kind.streams && !kind.is_usual && i < end; i += VF_LANES) {
        if (kind.gathers)
            gather_vector(kind, row, i, end - i, sums[0]);
        if (kind.writes)
            vf_store_as(kind.dtype, row->out, i, result_vector(kind, row, i, end - i), end - i,
                        false);
    }
    const int count = kind.gathers ? sums_used(kind.is_gradient) : 0;
    UNROLL
    for (int j = 0; j < count; j++) {
        const vf sum = kind.is_gradient ? sums[0][j] : vf_add(sums[0][j], sums[1][j]);
        next->sums[j][r] = start > 0 ? vf_add(next->sums[j][r], sum) : sum;
    }
}

/* Writes rows first .. end - 1 of `block`, and gathers the same rows of `next`. */
ALWAYS_INLINE void pass_rows(pass_kind kind, const norm_walk *walk, const norm_block *block,
                             norm_block *next, int64_t first, int64_t end) {
    const norm_rows *job = walk->job;
    const orthic_dtype dtype = kind.dtype;
    const strided_rows x = walk->x, out = walk->out, dy = job->at[NORM_DY],
                       dsum = job->at[NORM_DSUM];
    const int64_t width = job->width, piece = PIECE_ELEMENTS * (1 + width / (256 * PIECE_ELEMENTS)),
                  written = kind.writes ? block->first : 0,
                  gathered = kind.gathers ? next->first : 0;
    pass_row row = {.weight = job->weight,
                    .bias = job->bias,
                    .dweight = job->dweight,
                    .dbias = job->dbias,
                    .prefetches = job->prefetches,
                    .writes_backwards = walk->writes_backwards};
    for (int64_t r = first; r < end; r++) {
        if (kind.gathers) {
            row.next_x = row_at(dtype, x, gathered + r);
            row.next_dy = kind.is_gradient ? row_at(dtype, dy, gathered + r) : NULL;
            row.next_center = kind.is_shifted ? vf_splat(next->center[r]) : vf_zero();
        }
        if (kind.writes) {
            row.x = row_at(dtype, x, written + r), row.out = row_at(dtype, out, written + r);
            row.center = vf_splat(block->center[r]), row.scale = vf_splat(block->scale[r]);
            row.residue = kind.has_residues ? vf_splat(block->residue[r]) : vf_zero();
        }
        if (kind.writes && kind.is_gradient) {
            row.dy = row_at(dtype, dy, written + r);
            row.dsum = dsum.data ? row_at(dtype, dsum, written + r) : NULL;
            row.slope = vf_splat(block->slope[r]), row.constant = vf_splat(block->constant[r]);
        }
        if (width <= PIECE_ELEMENTS) /* spares narrow rows the outer loop */
            pass_piece(kind, &row, 0, width, width, next, r);
        else
            for (int64_t start = 0; start < width; start += piece)
                pass_piece(kind, &row, start, min_i64(width, start + piece), width, next, r);
    }
}
