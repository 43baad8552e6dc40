#include "distributed/owners.h"

#include <stdlib.h>

#include "base/tensor.h"
#include "optim/step.h"

orthic_optimizer_options optimizer_options_for(tensor_role role, const run_settings *s) {
    const orthic_algorithm chosen = settings_algorithm(s);
    const bool takes_all = chosen == ORTHIC_ADAMW || chosen == ORTHIC_LION;
    const orthic_algorithm scalar = s->scalar_opt == SCALAR_LION ? ORTHIC_LION : ORTHIC_ADAMW;
    orthic_optimizer_options o =
        orthic_optimizer_defaults(role == ROLE_MATRIX || takes_all ? chosen : scalar);
    o.lr = s->lr * (role == ROLE_EMBEDDING ? s->embedding_lr_scale
                    : role == ROLE_HEAD    ? s->head_lr_scale
                                           : 1);
    if (role == ROLE_HEAD && o.algorithm == ORTHIC_LION && !takes_all)
        o.lr /= sqrt((double)s->model_dim);
    o.weight_decay = role == ROLE_MATRIX ? s->weight_decay : 0;
    o.mu = s->mu, o.beta1 = s->beta1, o.beta2 = s->beta2, o.muon_beta2 = s->muon_beta2;
    o.fraction = s->ortho_fraction, o.rank_multiple_of = s->rank_multiple_of,
    o.epsilon = s->epsilon;
    o.nesterov = s->nesterov && (o.algorithm == ORTHIC_MUON || o.algorithm == ORTHIC_NORMUON);
    o.cautious_wd = s->cautious_wd;
    if (o.algorithm != ORTHIC_DION)
        o.adjust_lr = (orthic_adjust_lr)s->adjust_lr;
    return o;
}

typedef struct {
    double work;
    int64_t index;
} burden;

static int heaviest_first(const void *first, const void *second) {
    const burden *a = first, *b = second;
    return a->work != b->work ? (a->work < b->work) - (a->work > b->work)
                              : (a->index > b->index) - (a->index < b->index);
}

static burden weigh(const run_settings *s, const model_config *config, int64_t index,
                    ownership *of) {
    const model_tensor t = model_tensor_at(config, index);
    const orthic_optimizer_options options = optimizer_options_for(t.role, s);
    orthic_parameter p = orthic_parameter_defaults(&options);
    p.weight = orthic_matrix(NULL, t.rows, t.cols);
    orthic_parameter_shapes(&p, NULL);
    of->owner = t.role == ROLE_EMBEDDING || t.role == ROLE_HEAD ? EVERY_RANK : 0;
    of->is_replicated = s->replicate_mesh_grad_sync && options.algorithm == ORTHIC_DION &&
                        tensor_count(&p.direction) + tensor_count(&p.factor) < t.rows * t.cols;
    return (burden){optimizer_work(&p), index};
}

/* Each in turn goes to the rank with the least work so far. */
static void deal(const burden *burdens, int64_t count, double *loads, int ranks,
                 ownership *owners) {
    for (const burden *b = burdens; b < burdens + count; b++) {
        int *owner = &owners[b->index].owner;
        if (*owner == EVERY_RANK)
            continue;
        for (int rank = 1; rank < ranks; rank++)
            *owner = loads[rank] < loads[*owner] ? rank : *owner;
        loads[*owner] += b->work;
    }
}

orthic_status owners_assign(const run_settings *s, const model_config *config, int ranks,
                            ownership **owners, orthic_error *error) {
    const int64_t count = model_tensor_count(config);
    *owners = calloc((size_t)count, sizeof **owners);
    burden *burdens = calloc((size_t)count, sizeof *burdens);
    double *loads = calloc((size_t)ranks, sizeof *loads);
    const bool has_room = *owners && burdens && loads;
    if (has_room && ranks > 1) {
        for (int64_t i = 0; i < count; i++)
            burdens[i] = weigh(s, config, i, &(*owners)[i]);
        qsort(burdens, (size_t)count, sizeof *burdens, heaviest_first);
        deal(burdens, count, loads, ranks, *owners);
    }
    free(burdens);
    free(loads);
    return has_room ? ORTHIC_OK
                    : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the list of tensors");
}
