/* A layer with a selection against the whole one, which other tests hold against float64. */
#include <math.h>

#include "ops/linear/selective.h"
#include "support/arrays.h"

enum { FIRST = 5, ROWS = 70, INPUTS = 37, SELECTED = 27, OUTPUTS = 50, RANK = 33 };

static bool is_needed(const output_selection *selected, int64_t element) {
    for (int64_t i = 0; i < selected->rows.count; i++)
        if (selected->rows.chosen[i] == FIRST + element / OUTPUTS)
            return true;
    return element % OUTPUTS >= SELECTED;
}

static void fill_unneeded(const output_selection *selected, float *y, float value) {
    for (int64_t i = 0; i < (int64_t)ROWS * OUTPUTS; i++)
        y[i] = is_needed(selected, i) ? y[i] : value;
}

static epilogue with_term(int64_t cols) {
    epilogue e = overwrite();
    e.term = (low_rank_term){.left = random_floats(extent(ROWS, RANK, RANK + 2)),
                             .left_stride = RANK + 2,
                             .right = random_floats(RANK * cols),
                             .right_stride = cols,
                             .rank = RANK};
    return e;
}

static void assert_like(const float *got, const float *whole, int64_t count) {
    assert_close(got, widened(whole, count), count, 5e-6);
}

static void check(const int32_t *chosen, int64_t count, bool has_dx) {
    const int64_t y_count = (int64_t)ROWS * OUTPUTS, x_count = (int64_t)ROWS * INPUTS,
                  weights = (int64_t)OUTPUTS * INPUTS;
    const linear_problem whole = {.rows = ROWS,
                                  .inputs = INPUTS,
                                  .outputs = OUTPUTS,
                                  .x = by_rows(random_floats(x_count), INPUTS),
                                  .y = by_rows(filled_floats(y_count, NAN), OUTPUTS),
                                  .weight = by_rows(random_floats(weights), INPUTS),
                                  .bias = random_floats(OUTPUTS)};
    static const packed_weight unpacked[2];
    linear_problem split = whole;
    split.y.data = filled_floats(y_count, NAN);
    split.selected =
        (output_selection){.outputs = SELECTED,
                           .rows = {.first = FIRST, .rows = ROWS, .count = count, .chosen = chosen},
                           .packed = unpacked};
    split.selected.scratch = filled_floats(selective_scratch_floats(&split, RANK), NAN);
    const epilogue y_epilogue = with_term(OUTPUTS);
    linear_forward(context, &whole, y_epilogue);
    selective_forward(context, &split, y_epilogue);
    fill_unneeded(&split.selected, whole.y.data, 0);
    assert_like(split.y.data, whole.y.data, y_count);

    const linear_gradients expected = {
        .dy = whole.y,
        .dx = by_rows(has_dx ? filled_floats(x_count, NAN) : NULL, INPUTS),
        .dx_epilogue = with_term(INPUTS),
        .dweight = random_floats(weights),
        .accumulate = has_dx,
        .x_gain = random_floats(INPUTS),
        .x_bias = random_floats(INPUTS)};
    linear_gradients got = expected;
    got.dy.data = copied_floats(whole.y.data, y_count);
    got.dx.data = has_dx ? filled_floats(x_count, NAN) : NULL;
    got.dweight = copied_floats(expected.dweight, weights);
    fill_unneeded(&split.selected, got.dy.data, NAN); /* so no product may read them */
    linear_backward(context, &whole, &expected);
    selective_backward(context, &split, &got);
    assert_like(got.dweight, expected.dweight, weights);
    if (has_dx)
        assert_like(got.dx.data, expected.dx.data, x_count);
    release_arrays();
}

KERNEL_TEST(only_the_chosen_rows_have_the_selected_outputs) {
    int32_t all[ROWS];
    for (int32_t i = 0; i < ROWS; i++)
        all[i] = FIRST + i;
    for (int has_dx = 0; has_dx < 2; has_dx++) {
        check((int32_t[]){FIRST + 40}, 1, has_dx);
        check((int32_t[]){FIRST, FIRST + 2, FIRST + 3, FIRST + ROWS - 1}, 4, has_dx);
        check(all + 20, 45, has_dx);
        check(all, ROWS, has_dx);
    }
}
