/* The public norms: their checks, and weights of any dtype and strides. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/fp_mode.h"
#include "ops/norm.h"
#include "orthic/norm.h"

/* The tensors of a call. They continue norm_matrix. */
enum { WEIGHT = NORM_MATRICES, BIAS, DWEIGHT, DBIAS, MEAN, DEVIATION, TENSORS };
static const char *const names[TENSORS] = {"x",     "residual", "dy",       "dsum", "y",
                                           "sum",   "dx",       "weight",   "bias", "dweight",
                                           "dbias", "mean",     "deviation"};

typedef struct {
    bool centered, is_gradient;
    const orthic_tensor *tensors[TENSORS]; /* NULL where absent */
    orthic_norm_options options;           /* with the axis counted from the start */
    int64_t rows, width;
} norm_call;

static bool is_output(int id) { return id >= DWEIGHT || (id >= NORM_Y && id < WEIGHT); }

static const orthic_tensor *optional(const orthic_tensor *tensor) {
    return tensor && !tensor_is_absent(tensor) ? tensor : NULL;
}

static orthic_status take_options(norm_call *call, const orthic_norm_options *given,
                                  orthic_error *error) {
    orthic_norm_options *o = &call->options;
    const orthic_tensor **tensors = call->tensors;
    *o = orthic_norm_defaults();
    TRY(options_read(o, sizeof *o, given, "options", error));
    if (!(o->epsilon >= 0 && o->epsilon <= DBL_MAX))
        return FAIL(error, ORTHIC_INVALID, "epsilon is %g; it must be finite and at least 0",
                    o->epsilon);
    const bool has_residual = optional(o->residual), has_sum = optional(o->sum);
    if (has_sum != has_residual && has_sum != call->is_gradient)
        return FAIL(error, ORTHIC_INVALID, "%s",
                    has_sum ? "sum is given, but residual is not"
                            : "residual is given, but not sum, which the gradient then needs");
    if (call->is_gradient) {
        tensors[NORM_X] = has_residual ? o->sum : tensors[NORM_X];
        tensors[NORM_DSUM] = optional(o->dsum);
    } else {
        tensors[NORM_RESIDUAL] = optional(o->residual), tensors[NORM_SUM] = optional(o->sum);
        tensors[MEAN] = optional(o->mean), tensors[DEVIATION] = optional(o->deviation);
    }
    return ORTHIC_OK;
}

static orthic_status find_rows(norm_call *call, orthic_error *error) {
    const orthic_tensor *x = call->tensors[NORM_X];
    orthic_norm_options *o = &call->options;
    TRY(tensor_check_any_dtype(x, "x", false, error));
    const int64_t axis = o->axis < 0 ? (int64_t)o->axis + x->rank : o->axis;
    if (axis < 0 || o->axis_count < 1 || axis + o->axis_count > x->rank)
        return FAIL(error, ORTHIC_INVALID, "axis is %d and axis_count %d, but x has shape %s",
                    o->axis, o->axis_count, shape_to_text(x->rank, x->shape).text);
    o->axis = (int32_t)axis, call->rows = call->width = 1;
    for (int i = 0; i < x->rank; i++) {
        int64_t *count = i >= axis && i < axis + o->axis_count ? &call->width : &call->rows;
        *count = size_mul(*count, x->shape[i]);
    }
    return ORTHIC_OK;
}

static orthic_status check_fits_x(const norm_call *call, int id, orthic_error *error) {
    const orthic_tensor *x = call->tensors[NORM_X], *tensor = call->tensors[id];
    const orthic_dtype sums = norm_sums_dtype(x->dtype);
    const int64_t *shape = x->shape + call->options.axis;
    const int32_t rank = call->options.axis_count;
    if (id >= MEAN) {
        if (tensor->dtype == sums && tensor_count(tensor) == call->rows && tensor_is_dense(tensor))
            return ORTHIC_OK;
        return FAIL(error, ORTHIC_INVALID,
                    "%s is %s of shape %s, but x, %s of shape %s, needs %" PRId64
                    " dense elements of %s",
                    names[id], dtype_name(tensor->dtype),
                    shape_to_text(tensor->rank, tensor->shape).text, dtype_name(x->dtype),
                    shape_to_text(x->rank, x->shape).text, call->rows, dtype_name(sums));
    }
    if (id < WEIGHT || tensor->dtype != sums)
        TRY(tensor_check_same_dtype(tensor, names[id], x, "x", error));
    if (id < WEIGHT)
        return tensor_check_same_shape(tensor, names[id], x, "x", error);
    if (tensor->rank != rank || memcmp(tensor->shape, shape, (size_t)rank * sizeof *shape) != 0)
        return FAIL(error, ORTHIC_INVALID,
                    "%s has shape %s, but x, of shape %s, is normalized over %s", names[id],
                    shape_to_text(tensor->rank, tensor->shape).text,
                    shape_to_text(x->rank, x->shape).text, shape_to_text(rank, shape).text);
    return ORTHIC_OK;
}

static orthic_status check_tensors(const norm_call *call, orthic_error *error) {
    const orthic_tensor *const *tensors = call->tensors;
    for (int id = NORM_X + 1; id < TENSORS; id++) {
        const bool is_needed = call->is_gradient ? id == NORM_DY || id == NORM_DX : id == NORM_Y;
        if (!tensors[id] && !is_needed)
            continue;
        TRY(tensor_check_any_dtype(tensors[id], names[id], is_output(id), error));
        TRY(check_fits_x(call, id, error));
        for (int other = 0; other < id; other++) {
            if (!tensors[other] || !(is_output(id) || is_output(other)))
                continue;
            if (id < WEIGHT && !is_output(other) &&
                tensor_is_same_view(tensors[id], tensors[other]))
                continue;
            TRY(tensor_check_apart(tensors[id], names[id], tensors[other], names[other], error));
        }
    }
    return ORTHIC_OK;
}

/* Dense arrays for the weights and their gradients: their own memory where that will do. */
static void lay_out(const norm_call *call, arena *memory, void **arrays, norm_problem *problem) {
    norm_rows *all = &problem->all;
    const orthic_dtype sums = norm_sums_dtype(all->dtype);
    const bool has_sums = call->tensors[DWEIGHT] || call->tensors[DBIAS];
    for (int id = WEIGHT; id <= DBIAS; id++) {
        const orthic_tensor *tensor = call->tensors[id];
        if (tensor && tensor->dtype == sums && tensor_is_dense(tensor))
            arrays[id] = tensor->data;
        else if (tensor || (has_sums && id >= DWEIGHT))
            arrays[id] = arena_take(memory, all->width, dtype_bytes(sums));
    }
    all->weight = arrays[WEIGHT], all->bias = arrays[BIAS];
    all->dweight = arrays[DWEIGHT], all->dbias = arrays[DBIAS];
    if (has_sums && all->rows > 0)
        problem->partial_sums =
            arena_take(memory, norm_partial_bytes(all->rows, all->width, sums), 1);
}

/* For tensors `first` and `first + 1`: copies an input to its array, or an output from it. */
static void transfer(const orthic_context *context, const norm_call *call, void **arrays,
                     int first) {
    for (int id = first; id < first + 2; id++) {
        const orthic_tensor *tensor = call->tensors[id];
        if (!tensor || tensor->data == arrays[id])
            continue;
        const fp_mode callers = fp_mode_enter();
        if (tensor->dtype == ORTHIC_FLOAT64) {
            row_view view;
            row_view_of(tensor, 0, tensor->rank, &view);
            row_view_copy(kernels_of(context), &view, 0, 1, arrays[id], is_output(id));
        } else if (is_output(id)) {
            tensor_store(tensor, 0, call->width, arrays[id]);
        } else {
            tensor_load(tensor, 0, call->width, arrays[id]);
        }
        fp_mode_restore(callers);
    }
}

/* Rows of width 0 have NaN as their statistics. */
static void report_empty_rows(const norm_call *call) {
    for (int id = MEAN; id <= DEVIATION; id++)
        for (int64_t row = 0; call->tensors[id] && row < call->rows; row++) {
            if (call->tensors[id]->dtype == ORTHIC_FLOAT64)
                ((double *)call->tensors[id]->data)[row] = NAN;
            else
                ((float *)call->tensors[id]->data)[row] = NAN;
        }
}

static orthic_status compute(orthic_context *context, const norm_call *call, orthic_error *error) {
    const orthic_tensor *const *tensors = call->tensors;
    norm_problem problem = {
        .all = {.rows = call->rows,
                .width = call->width,
                .dtype = tensors[NORM_X]->dtype,
                .centered = call->centered,
                .epsilon = call->options.epsilon,
                .mean = tensors[MEAN] ? tensors[MEAN]->data : NULL,
                .deviation = tensors[DEVIATION] ? tensors[DEVIATION]->data : NULL}};
    row_view views[NORM_MATRICES];
    for (norm_matrix m = 0; m < NORM_MATRICES && call->rows > 0; m++)
        if (tensors[m]) {
            row_view_of(tensors[m], call->options.axis, call->options.axis_count, &views[m]);
            problem.views[m] = &views[m];
        }
    void *arrays[TENSORS] = {0};
    arena size = {0};
    lay_out(call, &size, arrays, &problem);
    if (size.used > 0) {
        TRY(scratch_reserve(&context->scratch, size.used, error));
        lay_out(call, &(arena){.base = context->scratch.data}, arrays, &problem);
    }
    if (norm_worker_bytes(&problem) > 0)
        TRY(context_reserve_workers(context, norm_worker_bytes(&problem), error));
    transfer(context, call, arrays, WEIGHT);
    if (call->rows > 0)
        norm_run(context, &problem);
    for (int id = DWEIGHT; id <= DBIAS && call->rows == 0; id++)
        if (arrays[id])
            memset(arrays[id], 0,
                   (size_t)(call->width * dtype_bytes(norm_sums_dtype(problem.all.dtype))));
    transfer(context, call, arrays, DWEIGHT);
    return ORTHIC_OK;
}

static orthic_status run(orthic_context *context, norm_call *call,
                         const orthic_norm_options *options, orthic_error *error) {
    TRY(context_check(context, error));
    TRY(take_options(call, options, error));
    TRY(find_rows(call, error));
    TRY(check_tensors(call, error));
    if (call->width > 0)
        return compute(context, call, error);
    report_empty_rows(call);
    return ORTHIC_OK;
}

static norm_call forward(bool centered, const orthic_tensor *x, const orthic_tensor *weight,
                         const orthic_tensor *bias, const orthic_tensor *y) {
    return (norm_call){
        .centered = centered,
        .is_gradient = false,
        .tensors = {
            [NORM_X] = x, [NORM_Y] = y, [WEIGHT] = optional(weight), [BIAS] = optional(bias)}};
}

static norm_call backward(bool centered, const orthic_tensor *x, const orthic_tensor *weight,
                          const orthic_tensor *dy, const orthic_tensor *dx,
                          const orthic_tensor *dweight, const orthic_tensor *dbias) {
    return (norm_call){.centered = centered,
                       .is_gradient = true,
                       .tensors = {[NORM_X] = x,
                                   [NORM_DY] = dy,
                                   [NORM_DX] = dx,
                                   [WEIGHT] = optional(weight),
                                   [DWEIGHT] = optional(dweight),
                                   [DBIAS] = optional(dbias)}};
}

orthic_status orthic_layer_norm(orthic_context *context, const orthic_tensor *x,
                                const orthic_tensor *weight, const orthic_tensor *bias,
                                const orthic_tensor *y, const orthic_norm_options *options,
                                orthic_error *error) {
    norm_call call = forward(true, x, weight, bias, y);
    return run(context, &call, options, error);
}

orthic_status orthic_rms_norm(orthic_context *context, const orthic_tensor *x,
                              const orthic_tensor *weight, const orthic_tensor *bias,
                              const orthic_tensor *y, const orthic_norm_options *options,
                              orthic_error *error) {
    norm_call call = forward(false, x, weight, bias, y);
    return run(context, &call, options, error);
}

orthic_status orthic_layer_norm_backward(orthic_context *context, const orthic_tensor *x,
                                         const orthic_tensor *weight, const orthic_tensor *dy,
                                         const orthic_tensor *dx, const orthic_tensor *dweight,
                                         const orthic_tensor *dbias,
                                         const orthic_norm_options *options, orthic_error *error) {
    norm_call call = backward(true, x, weight, dy, dx, dweight, dbias);
    return run(context, &call, options, error);
}

orthic_status orthic_rms_norm_backward(orthic_context *context, const orthic_tensor *x,
                                       const orthic_tensor *weight, const orthic_tensor *dy,
                                       const orthic_tensor *dx, const orthic_tensor *dweight,
                                       const orthic_tensor *dbias,
                                       const orthic_norm_options *options, orthic_error *error) {
    norm_call call = backward(false, x, weight, dy, dx, dweight, dbias);
    return run(context, &call, options, error);
}
