#include "ops/sampled_gradient.h"

#include <math.h>
#include <string.h>

#include "base/dtypes/half.h"
#include "base/random.h"
#include "ops/weight_row.h"

enum { SHARES = 512, SCANNED_AT_ONCE = 128 };

static void add_row(const kernel_table *kernels, const linear_problem *head, int64_t token,
                    float weight, float *dx) {
    for (int64_t col = 0; col < head->inputs; col += WEIGHT_PART_COLS) {
        const int64_t cols = min_i64(WEIGHT_PART_COLS, head->inputs - col);
        float room[WEIGHT_PART_COLS];
        kernels->combine(dx + col, 1, dx + col, weight,
                         weight_row_part(kernels, submatrix(head->weight, token, col), cols, room),
                         cols);
    }
}

/* Of the entries beside the target's, which are not negative. */
static float mass_of(const kernel_table *kernels, const float *dlogits, int64_t first, int64_t end,
                     int32_t target) {
    if (target < first || target >= end)
        return kernels->sum(dlogits + first, end - first);
    return kernels->sum(dlogits + first, target - first) +
           kernels->sum(dlogits + target + 1, end - target - 1);
}

void sampled_input_gradient(const kernel_table *kernels, const linear_problem *head,
                            const float *dlogits, int32_t target, float *dx) {
    const int64_t count = head->outputs;
    const float mass = mass_of(kernels, dlogits, 0, count, target), share = mass / SHARES;
    memset(dx, 0, (size_t)head->inputs * sizeof *dx);
    /* The row's own bits give the random start, so its place in a batch does not matter. */
    float to_next = share * (float)(1 - random_uniform(float_bits(mass), (uint64_t)target)),
          total = 0;
    for (int64_t first = 0; first < count && share > 0; first += SCANNED_AT_ONCE) {
        const int64_t end = min_i64(count, first + SCANNED_AT_ONCE);
        const float part = mass_of(kernels, dlogits, first, end, target);
        if (part < to_next) {
            to_next -= part;
            continue;
        }
        for (int64_t i = first; i < end; i++) {
            const bool is_exact = dlogits[i] >= share;
            if (i == target || (!is_exact && (to_next -= dlogits[i]) > 0))
                continue;
            const float weight = is_exact ? dlogits[i] : share;
            add_row(kernels, head, i, weight, dx);
            total += weight, to_next += is_exact ? 0 : share;
        }
    }
    /* The weights add up to zero, as the exact ones do: what all rows have in common drops out. */
    add_row(kernels, head, target, isfinite(mass) ? -total : mass, dx);
}
