#include <string.h>

#include "base/error.h"
#include "ops/arrays.h"
#include "ops/jobs.h"
#include "ops/newton_schulz.h"

typedef struct {
    const orthic_tensor *x, *out;
    newton_schulz_recipe recipe;
} batch;

static void orthogonalize_one(void *argument, job *matrix, orthic_context *context) {
    const batch *all = argument;
    newton_schulz_buffers buffers =
        newton_schulz_lay_out(&(arena){context->scratch.data, 0}, matrix->rows, matrix->cols);
    tensor_slice slice = {all->x, matrix->first, matrix->rows * matrix->cols};
    float *input = slice_place(slice, &(arena){(char *)buffers.x, 0});
    slice_load(context, slice, input);
    slice.tensor = all->out;
    slice_store(context, slice, newton_schulz(context, &all->recipe, input, &buffers));
}

static bool is_same_view(const orthic_tensor *a, const orthic_tensor *b) {
    return a->data == b->data && a->dtype == b->dtype &&
           memcmp(a->strides, b->strides, (size_t)a->rank * sizeof a->strides[0]) == 0;
}

orthic_status orthic_newton_schulz(orthic_context *context, const orthic_tensor *x,
                                   const orthic_tensor *out,
                                   const orthic_newton_schulz_options *options,
                                   orthic_error *error) {
    batch all = {.x = x, .out = out};
    TRY(context_check(context, error));
    TRY(newton_schulz_recipe_of(options, &all.recipe, error));
    TRY(tensor_check(x, "x", error));
    TRY(tensor_check_output(out, "out", error));
    if (x->rank < 2)
        return FAIL(error, ORTHIC_INVALID, "x has shape %s; pass a matrix or a batch of them",
                    shape_to_text(x->rank, x->shape).text);
    TRY(tensor_check_same_shape(out, "out", x, "x", error));
    if (!is_same_view(x, out))
        TRY(tensor_check_apart(out, "out", x, "x", error));
    if (tensor_count(x) == 0)
        return ORTHIC_OK;

    const int64_t rows = x->shape[x->rank - 2], cols = x->shape[x->rank - 1];
    arena size = {0};
    newton_schulz_lay_out(&size, rows, cols);
    job_list list;
    TRY(jobs_allocate(context, tensor_count(x) / (rows * cols), &list, error));
    for (int64_t i = 0; i < list.count; i++)
        list.jobs[i] = (job){.first = i * rows * cols,
                             .rows = rows,
                             .cols = cols,
                             .work = newton_schulz_work(&all.recipe, rows, cols),
                             .scratch_bytes = size.used};
    TRY(jobs_schedule(context, &list, error));
    jobs_run(context, &list, orthogonalize_one, &all);
    return ORTHIC_OK;
}
