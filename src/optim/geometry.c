/* Which matrices a weight holds, and the shapes that follow from them. */
#include <inttypes.h>
#include <math.h>

#include "base/tensor.h"
#include "optim/update.h"

enum { JOB_ELEMENTS = 1 << 16, WORK_PER_ELEMENT = 32 };

static orthic_status check_blocks(const orthic_optimizer_options *o, const orthic_tensor *weight,
                                  orthic_error *error) {
    if ((o->num_heads > 1 || o->split_sizes) && weight->rank != 2)
        return FAIL(error, ORTHIC_INVALID,
                    "%s needs a weight with two axes, but this one has shape %s",
                    o->split_sizes ? "split_sizes" : "num_heads",
                    shape_to_text(weight->rank, weight->shape).text);
    if (weight->shape[0] % o->num_heads != 0)
        return FAIL(error, ORTHIC_INVALID,
                    "num_heads is %" PRId64 "; it must divide the weight's %" PRId64 " rows",
                    o->num_heads, weight->shape[0]);
    if (!o->split_sizes)
        return ORTHIC_OK;
    int64_t sum = 0;
    for (int64_t i = 0; i < o->split_count; i++) {
        if (o->split_sizes[i] < 1)
            return FAIL(error, ORTHIC_INVALID,
                        "split_sizes has %" PRId64 "; each must be at least 1", o->split_sizes[i]);
        sum = size_add(sum, o->split_sizes[i]);
    }
    if (o->split_count < 2 || sum != weight->shape[0])
        return FAIL(error, ORTHIC_INVALID,
                    "split_sizes has %" PRId64 " sizes that sum to %" PRId64
                    "; it needs two or more that sum to the weight's %" PRId64 " rows",
                    o->split_count, sum, weight->shape[0]);
    return ORTHIC_OK;
}

static orthic_status find_matrices(update *u, orthic_error *error) {
    const orthic_tensor *weight = &u->parameter.weight;
    const bool low_rank = u->method->kind == KIND_LOW_RANK;
    if (weight->rank < 2 || (low_rank && weight->rank > 2))
        return FAIL(error, ORTHIC_INVALID,
                    "weight has shape %s, but %s needs two axes%s; give it to adamw",
                    shape_to_text(weight->rank, weight->shape).text, u->method->name,
                    low_rank ? "" : " or more");
    TRY(check_blocks(&u->options, weight, error));
    const int row_axis = u->options.flatten ? 0 : weight->rank - 2;
    u->matrices = u->options.num_heads, u->rows = weight->shape[row_axis] / u->options.num_heads,
    u->cols = 1;
    for (int axis = 0; axis < row_axis; axis++)
        u->matrices = size_mul(u->matrices, weight->shape[axis]);
    for (int axis = row_axis + 1; axis < weight->rank; axis++)
        u->cols = size_mul(u->cols, weight->shape[axis]);
    if (max_i64(u->rows, u->cols) > INT32_MAX)
        return FAIL(error, ORTHIC_INVALID,
                    "weight has shape %s; a matrix may have up to 2^31 rows and columns",
                    shape_to_text(weight->rank, weight->shape).text);
    return ORTHIC_OK;
}

static orthic_status settle_axis_and_counts(update *u, orthic_error *error) {
    orthic_parameter *p = &u->parameter;
    const matrix_shape whole = whole_shape(u, u->rows);
    if (whole.rows < u->rows || whole.cols < u->cols || max_i64(whole.rows, whole.cols) > INT32_MAX)
        return FAIL(error, ORTHIC_INVALID,
                    "whole_rows and whole_cols are %" PRId64 " and %" PRId64
                    "; they must be 0, or hold the shard's %" PRId64 " and %" PRId64,
                    p->whole_rows, p->whole_cols, u->rows, u->cols);
    if ((unsigned)p->axis > ORTHIC_AXIS_COLUMNS || p->selected_count < 0)
        return FAIL(error, ORTHIC_INVALID,
                    "axis must be an orthic_axis, and selected_count at least 0");
    if (u->method->has_variance && p->axis == ORTHIC_AXIS_COLUMNS)
        return FAIL(error, ORTHIC_INVALID, "axis is the columns, but %s works on rows",
                    u->method->name);
    if (p->axis == ORTHIC_AXIS_BY_SHAPE) {
        const bool rows = u->method->kind == KIND_LOW_RANK
                              ? whole.rows >= whole.cols
                              : whole.rows <= whole.cols || u->method->has_variance;
        p->axis = rows ? ORTHIC_AXIS_ROWS : ORTHIC_AXIS_COLUMNS;
    }
    const int64_t slices = along_rows(u) ? u->rows : u->cols,
                  side = min_i64(whole.rows, whole.cols);
    if (p->selected_count == 0)
        p->selected_count = (int64_t)ceil(u->options.fraction * (double)slices);
    p->selected_count = u->method->kind == KIND_SELECTING ? min_i64(p->selected_count, slices) : 0;
    const int64_t multiple = u->options.rank_multiple_of;
    u->rank = min_i64(side, size_mul(multiple, (int64_t)ceil(u->options.fraction * (double)side /
                                                             (double)multiple)));
    return ORTHIC_OK;
}

orthic_status update_describe(const void *parameter, update *u, orthic_error *error) {
    *u = (update){.parameter = orthic_parameter_defaults(NULL),
                  .options = orthic_optimizer_defaults(ORTHIC_ADAMW),
                  .gradient_scale = 1};
    TRY(options_read(&u->parameter, sizeof u->parameter, parameter, "it", error));
    if (!u->parameter.options)
        return FAIL(error, ORTHIC_INVALID, "options is NULL; see orthic_optimizer_defaults");
    TRY(options_read(&u->options, sizeof u->options, u->parameter.options, "options", error));
    TRY(options_check(&u->options, &u->method, error));
    TRY(newton_schulz_recipe_of(u->options.newton_schulz, &u->recipe, error));
    u->recipe.epsilon = u->options.epsilon;
    TRY(tensor_check_shape(&u->parameter.weight, "weight", error));
    if (u->method->kind == KIND_ELEMENTWISE) {
        u->matrices = u->rows = 1, u->cols = tensor_count(&u->parameter.weight);
        return ORTHIC_OK;
    }
    TRY(find_matrices(u, error));
    return settle_axis_and_counts(u, error);
}

/* An empty shard of a Dion matrix still has its zeros to add to the other shards' products. */
int64_t update_job_count(const update *u) {
    if (u->method->kind == KIND_ELEMENTWISE)
        return ceil_div(u->cols, JOB_ELEMENTS);
    if (u->method->kind == KIND_LOW_RANK)
        return u->rank > 0;
    return u->rows == 0 || u->cols == 0 ? 0
           : u->options.split_sizes     ? u->options.split_count
                                        : u->matrices;
}

job update_job(const update *u, int64_t index) {
    job part = {.first = index * u->rows * u->cols, .rows = u->rows, .cols = u->cols};
    if (u->method->kind == KIND_ELEMENTWISE) {
        part.first = index * JOB_ELEMENTS, part.cols = min_i64(JOB_ELEMENTS, u->cols - part.first);
    } else if (u->options.split_sizes) {
        part.first = 0, part.rows = u->options.split_sizes[index];
        for (int64_t before = 0; before < index; before++)
            part.first += u->options.split_sizes[before] * u->cols;
    }
    const matrix_shape direction = direction_shape(u, part.rows, part.cols);
    const double elements = (double)part.rows * (double)part.cols;
    part.work = WORK_PER_ELEMENT * elements;
    if (u->method->kind == KIND_LOW_RANK)
        part.work +=
            (double)u->rank * (4 * elements + 2 * (double)(direction.rows * direction.cols));
    else if (u->method->kind != KIND_ELEMENTWISE)
        part.work += newton_schulz_work(&u->recipe, direction.rows, direction.cols);
    return part;
}
