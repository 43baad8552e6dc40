/* Updates of weights that share memory must not run at the same time. */
#include "base/tensor.h"
#include "optim/update.h"

/* Whether any two reach into each other's range of addresses. `order` has room for `count`. */
static bool ranges_meet(const update *updates, int64_t count, job *order) {
    int64_t used = 0;
    for (int64_t i = 0; i < count; i++)
        if (!tensor_is_absent(&updates[i].parameter.grad))
            order[used++] =
                (job){.item = i, .work = (double)(uintptr_t)updates[i].parameter.weight.data};
    jobs_sort(order, used);
    for (int64_t i = 1; i < used; i++) {
        const orthic_tensor *high = &updates[order[i - 1].item].parameter.weight,
                            *low = &updates[order[i].item].parameter.weight;
        if ((uintptr_t)high->data < (uintptr_t)low->data + (uintptr_t)tensor_extent(low))
            return true;
    }
    return false;
}

static bool share_memory(const orthic_parameter *a, const orthic_parameter *b) {
    return !tensor_is_absent(&a->grad) && !tensor_is_absent(&b->grad) &&
           tensor_check_apart(&a->weight, "", &b->weight, "", NULL) != ORTHIC_OK;
}

orthic_status updates_assign_passes(orthic_context *context, update *updates, int64_t count,
                                    int64_t *passes, orthic_error *error) {
    job_list order;
    TRY(jobs_allocate(context, count, &order, error));
    *passes = 1;
    if (!ranges_meet(updates, count, order.jobs))
        return ORTHIC_OK;
    for (update *u = updates; u < updates + count; u++) {
        for (const update *earlier = updates; earlier < u; earlier++)
            if (earlier->pass >= u->pass && share_memory(&earlier->parameter, &u->parameter))
                u->pass = earlier->pass + 1;
        *passes = max_i64(*passes, u->pass + 1);
    }
    return ORTHIC_OK;
}
