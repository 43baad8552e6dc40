/* How a list of products is cut into blocks, and how threads claim them.
 *
 * C is cut into bands of rows, bands into strips of columns, and strips into units. Each thread has
 * a lane: an equal stretch of every problem's units, which covers the rows that it also had in the
 * operation before. It claims its lane in shrinking portions and then helps with the others, so few
 * blocks are packed twice, and all threads end together even if one is slow. */
#pragma once

#include "matmul/matmul.h"

enum {
    PACKED_B_FLOATS = PACK_BYTES / 2 / sizeof(float),
    ROWS_WORTH_PACKING = 3 * TILE_ROWS,
    MAX_WORD_COLS = 2048,
    THREADED_MIN_WORK = 1 << 18,
};

/* Rows [row, row + rows) of the strip that starts at column `col`. */
typedef struct {
    const matmul_problem *problem;
    int64_t row, rows, col, cols;
} claim;

typedef struct {
    orthic_context *context; /* a single worker if the work is little */
    const matmul_problem *problems;
    int64_t count;
} work_list;

/* Fills in the plan up to its depth. Returns how many columns of B a thread can hold at that. */
int64_t matmul_plan_depth(const orthic_context *context, matmul_problem *problem);

/* Fills in each problem's plan. */
work_list matmul_plan_all(orthic_context *context, matmul_problem *problems, int64_t count);

/* Takes the next part of a lane; false if it has none left. `part` starts as {0} for each lane. */
bool matmul_claim(const work_list *list, int lane, claim *part);

/* Works through one lane, and then helps with the others. Each lane must get such a call. */
void matmul_work(const work_list *list, int lane, orthic_context *worker);
