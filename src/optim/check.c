#include <float.h>

#include "optim/algorithm.h"

const algorithm *algorithm_of(orthic_algorithm id) {
    static const algorithm *const all[] = {
        [ORTHIC_ADAMW] = &adamw_algorithm,
        [ORTHIC_MUON] = &muon_algorithm,
    };
    return (unsigned)id < COUNT_OF(all) ? all[id] : NULL;
}

static orthic_status check_not_negative(double value, const char *name, orthic_error *error) {
    if (!(value >= 0 && value <= FLT_MAX))
        return FAIL(error, ORTHIC_INVALID, "%s is %g; it must be finite and at least 0", name,
                    value);
    return ORTHIC_OK;
}

static orthic_status check_beta(double value, const char *name, orthic_error *error) {
    if (!(value >= 0 && value < 1))
        return FAIL(error, ORTHIC_INVALID, "%s is %g; it must be at least 0 and below 1", name,
                    value);
    return ORTHIC_OK;
}

static orthic_status check_options(const orthic_optimizer_options *o, orthic_error *error) {
    if (!algorithm_of(o->algorithm))
        return FAIL(error, ORTHIC_INVALID, "algorithm is %d; use an orthic_algorithm",
                    (int)o->algorithm);
    if ((unsigned)o->adjust_lr > ORTHIC_ADJUST_NONE)
        return FAIL(error, ORTHIC_INVALID, "adjust_lr is %d; use an orthic_adjust_lr",
                    (int)o->adjust_lr);
    TRY(check_not_negative(o->lr, "lr", error));
    TRY(check_not_negative(o->weight_decay, "weight_decay", error));
    TRY(check_not_negative(o->epsilon, "epsilon", error));
    TRY(check_not_negative(o->mu, "mu", error));
    TRY(check_beta(o->beta1, "beta1", error));
    return check_beta(o->beta2, "beta2", error);
}

static orthic_status check_tensors(const update *u, orthic_error *error) {
    const orthic_parameter *p = &u->parameter;
    const algorithm *method = algorithm_of(u->options.algorithm);
    const struct {
        const char *name;
        const orthic_tensor *tensor;
    } all[] = {{"weight", &p->weight},
               {"grad", &p->grad},
               {"momentum", &p->momentum},
               {"variance", &p->variance}};
    for (int i = 0; i < COUNT_OF(all) - !method->has_variance; i++) {
        TRY((all[i].tensor == &p->grad ? tensor_check : tensor_check_output)(all[i].tensor,
                                                                             all[i].name, error));
        TRY(tensor_check_same_shape(all[i].tensor, all[i].name, &p->weight, "weight", error));
        for (int j = 0; j < i; j++)
            TRY(tensor_check_apart(all[i].tensor, all[i].name, all[j].tensor, all[j].name, error));
    }
    if (method->needs_matrix && p->weight.rank < 2)
        return FAIL(error, ORTHIC_INVALID,
                    "weight has shape %s, but %s needs two axes or more; give it to adamw",
                    shape_to_text(p->weight.rank, p->weight.shape).text, method->name);
    return ORTHIC_OK;
}

orthic_status update_read(const void *parameter, update *u, orthic_error *error) {
    *u = (update){.parameter = orthic_parameter_defaults(NULL),
                  .options = orthic_optimizer_defaults(ORTHIC_ADAMW),
                  .gradient_scale = 1};
    TRY(options_read(&u->parameter, sizeof u->parameter, parameter, "it", error));
    if (!u->parameter.options)
        return FAIL(error, ORTHIC_INVALID, "options is NULL; see orthic_optimizer_defaults");
    TRY(options_read(&u->options, sizeof u->options, u->parameter.options, "options", error));
    TRY(check_options(&u->options, error));
    TRY(newton_schulz_recipe_of(u->options.newton_schulz, &u->recipe, error));
    u->recipe.epsilon = u->options.epsilon;
    if (u->parameter.step < 0 || u->parameter.step == INT64_MAX)
        return FAIL(error, ORTHIC_INVALID, "step is %lld; it counts the updates done",
                    (long long)u->parameter.step);
    return tensor_is_absent(&u->parameter.grad) ? ORTHIC_OK : check_tensors(u, error);
}
