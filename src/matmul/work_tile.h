/* What the engine's two ways through a claim share: matmul.c has floats, and matmul_words.c words.
 */
#pragma once

#include "matmul/plan.h"

/* The block of B that a thread holds. */
typedef struct {
    const matmul_problem *problem;
    int64_t col, cols, start;
} packed_block;

/* False if the claim's block from depth `start` on must be packed; it then counts as held. */
static inline bool is_held(packed_block *held, const claim *part, int64_t start) {
    if (held->problem == part->problem && held->col == part->col && held->start == start &&
        held->cols >= part->cols)
        return true;
    *held = (packed_block){part->problem, part->col, part->cols, start};
    return false;
}

/* Points `product` at C from [row, col]. The first block of a sum takes the addend and the bias,
 * later ones add to C, and the last one finishes. */
void aim_at_c(const matmul_problem *p, int64_t row, int64_t col, bool first, bool last,
              block_product *product);
