/* The public operations that work on each matrix of a batch. */
#include <math.h>

#include "linalg/arrays.h"
#include "linalg/newton_schulz.h"
#include "linalg/qr.h"
#include "matmul/matmul.h"
#include "threads/jobs.h"

typedef struct {
    const orthic_tensor *x, *out;
    int64_t rows, cols, out_cols;
    newton_schulz_recipe recipe;
    float alpha, beta;
} batch;

/* out has x's shape and may be x; or, if `squares`, it has square matrices and lies apart. */
static orthic_status read_shapes(batch *all, bool squares, orthic_error *error) {
    const orthic_tensor *x = all->x, *out = all->out;
    if (x->rank < 2)
        return FAIL(error, ORTHIC_INVALID, "x has shape %s; pass a matrix or a batch of them",
                    shape_to_text(x->rank, x->shape).text);
    all->rows = x->shape[x->rank - 2], all->cols = x->shape[x->rank - 1];
    orthic_tensor result = *x;
    result.shape[x->rank - 1] = all->out_cols = squares ? all->rows : all->cols;
    TRY(tensor_check_same_shape(out, "out", &result, "the result", error));
    return !squares && tensor_is_same_view(x, out) ? ORTHIC_OK
                                                   : tensor_check_apart(out, "out", x, "x", error);
}

static orthic_status read_batch(const orthic_context *context, batch *all, bool squares,
                                orthic_error *error) {
    TRY(context_check(context, error));
    TRY(tensor_check(all->x, "x", error));
    TRY(tensor_check_output(all->out, "out", error));
    return read_shapes(all, squares, error);
}

/* A job's `first` is the number of its matrix. */
static orthic_status run_batch(orthic_context *context, batch *all, job each,
                               job_function *function, orthic_error *error) {
    if (tensor_count(all->out) == 0)
        return ORTHIC_OK;
    job_list list;
    TRY(jobs_allocate(context, tensor_count(all->out) / (all->rows * all->out_cols), &list, error));
    for (each.first = 0; each.first < list.count; each.first++)
        list.jobs[each.first] = each;
    TRY(jobs_schedule(context, &list, error));
    jobs_run(context, &list, function, all);
    return ORTHIC_OK;
}

static tensor_slice input_of(const batch *all, int64_t index) {
    return (tensor_slice){
        .tensor = all->x, .first = index * all->rows * all->cols, .count = all->rows * all->cols};
}

static tensor_slice output_of(const batch *all, int64_t index) {
    return (tensor_slice){.tensor = all->out,
                          .first = index * all->rows * all->out_cols,
                          .count = all->rows * all->out_cols};
}

static void iterate(void *argument, job *item, orthic_context *context) {
    const batch *all = argument;
    const newton_schulz_buffers buffers =
        newton_schulz_lay_out(&(arena){.base = context->scratch.data}, all->rows, all->cols);
    float *input = slice_place(input_of(all, item->first), &(arena){.base = (char *)buffers.x});
    slice_load(context, input_of(all, item->first), input);
    slice_store(context, output_of(all, item->first),
                newton_schulz(context, &all->recipe, input, &buffers));
}

static orthic_status iterate_on_gpu(orthic_context *context, batch *all, orthic_error *error) {
    TRY(tensor_check_any_device(all->x, "x", false, error));
    TRY(tensor_check_any_device(all->out, "out", true, error));
    TRY(tensor_check_same_device(all->out, "out", all->x, "x", error));
    TRY(read_shapes(all, false, error));
    return newton_schulz_on_gpu(context, all->recipe, all->x, all->out, GPU_BLOCKED_SIDE, error);
}

orthic_status orthic_newton_schulz(orthic_context *context, const orthic_tensor *x,
                                   const orthic_tensor *out,
                                   const orthic_newton_schulz_options *options,
                                   orthic_error *error) {
    batch all = {.x = x, .out = out};
    TRY(newton_schulz_recipe_of(options, &all.recipe, error));
    if (x && x->device == ORTHIC_CUDA)
        return iterate_on_gpu(context, &all, error);
    TRY(read_batch(context, &all, false, error));
    arena size = {0};
    newton_schulz_lay_out(&size, all.rows, all.cols);
    return run_batch(context, &all,
                     (job){.work = newton_schulz_work(&all.recipe, all.rows, all.cols),
                           .scratch_bytes = size.used},
                     iterate, error);
}

static void multiply_symmetric(void *argument, job *item, orthic_context *context) {
    const batch *all = argument;
    arena memory = {.base = context->scratch.data};
    float *x = slice_place(input_of(all, item->first), &memory),
          *out = slice_place(output_of(all, item->first), &memory);
    slice_load(context, input_of(all, item->first), x);
    matmul(context, (matmul_problem){.m = all->rows,
                                     .n = all->rows,
                                     .k = all->cols,
                                     .a = by_rows(x, all->cols),
                                     .b = transposed(by_rows(x, all->cols)),
                                     .c = by_rows(out, all->rows),
                                     .symmetric = true,
                                     .epilogue = {.alpha = all->alpha,
                                                  .beta = all->beta,
                                                  .addend = all->beta == 0 ? NULL : x,
                                                  .addend_stride = all->cols}});
    slice_store(context, output_of(all, item->first), out);
}

static orthic_status run_symmetric(orthic_context *context, batch *all, orthic_error *error) {
    arena size = {0};
    slice_place(input_of(all, 0), &size);
    slice_place(output_of(all, 0), &size);
    const double work = (double)all->rows * (double)all->rows * (double)all->cols / 2;
    return run_batch(context, all, (job){.work = work, .scratch_bytes = size.used},
                     multiply_symmetric, error);
}

orthic_status orthic_gram(orthic_context *context, const orthic_tensor *x, const orthic_tensor *out,
                          orthic_error *error) {
    batch all = {.x = x, .out = out, .alpha = 1};
    TRY(read_batch(context, &all, true, error));
    return run_symmetric(context, &all, error);
}

orthic_status orthic_symmetric_quadratic(orthic_context *context, double alpha,
                                         const orthic_tensor *x, double beta,
                                         const orthic_tensor *out, orthic_error *error) {
    batch all = {.x = x, .out = out, .alpha = (float)alpha, .beta = (float)beta};
    TRY(tensor_check(x, "x", error));
    if (x->rank >= 2 && x->shape[x->rank - 1] != x->shape[x->rank - 2])
        return FAIL(error, ORTHIC_INVALID, "x has shape %s; its matrices must be square",
                    shape_to_text(x->rank, x->shape).text);
    TRY(read_batch(context, &all, true, error));
    return run_symmetric(context, &all, error);
}

static void orthonormalize(void *argument, job *item, orthic_context *context) {
    const batch *all = argument;
    arena memory = {.base = context->scratch.data};
    float *scratch = arena_floats(&memory, 1, qr_scratch_floats(all->rows));
    float *rows = slice_place(output_of(all, item->first), &memory);
    slice_load(context, input_of(all, item->first), rows);
    for (float *row = rows; row < rows + all->rows * all->cols;
         row += all->cols) { /* so that short rows count too */
        const double squares = kernels_of(context)->sum_squares(row, all->cols);
        array_scale_widely(context, row, squares > 0 ? 1 / sqrt(squares) : 0, row, all->cols);
    }
    qr_orthonormalize_rows(context, rows, all->rows, all->cols, scratch);
    slice_store(context, output_of(all, item->first), rows);
}

orthic_status orthic_orthonormalize_rows(orthic_context *context, const orthic_tensor *x,
                                         const orthic_tensor *out, orthic_error *error) {
    batch all = {.x = x, .out = out};
    TRY(read_batch(context, &all, false, error));
    arena size = {0};
    arena_floats(&size, 1, qr_scratch_floats(all.rows));
    slice_place(output_of(&all, 0), &size);
    const double work = 2 * (double)all.rows * (double)all.rows * (double)all.cols;
    return run_batch(context, &all, (job){.work = work, .scratch_bytes = size.used}, orthonormalize,
                     error);
}
