#include "train/plan/plan_adapters.h"

#include <inttypes.h>

#include "model/lora/base_weights.h"
#include "model/lora/targets.h"

static void write_keys(const model_config *config, lora_config lora, run_settings *s) {
    s->lora_rank = lora.rank, s->lora_alpha = lora.alpha;
    snprintf(s->lora_targets.text, sizeof s->lora_targets.text, "%s",
             lora_targets_text(config, lora.targets).text);
}

void adapter_defaults(const trainer *t, run_settings *defaults) {
    if (t->model.adapter.rank > 0)
        write_keys(&t->model.config, t->model.adapter, defaults);
}

/* With lora_rank 0: refuses the other keys of LoRA, or ignores them if that 0 was given. */
static orthic_status drop_lora_keys(trainer *t, const orthic_settings *given, orthic_error *error) {
    static const char *const keys[] = {"lora_alpha", "lora_targets", "base_weights"};
    run_settings *s = &t->state.settings;
    for (int i = 0; i < COUNT_OF(keys); i++) {
        if (!settings_give(given, keys[i]))
            continue;
        if (!settings_give(given, "lora_rank"))
            return FAIL(
                error, ORTHIC_INVALID,
                "%s is set, but lora_rank is 0, which trains every weight; set that too, as "
                "in --lora_rank 16",
                keys[i]);
        settings_note_ignored(s, keys[i]);
    }
    s->lora_alpha = 0, s->lora_targets = (option_text){ALL_LINEAR}, s->base_weights = -1;
    return ORTHIC_OK;
}

static orthic_status check_same_adapter(const trainer *t, lora_config asked, orthic_error *error) {
    const lora_config stored = t->model.adapter;
    if (stored.rank == 0 || (asked.rank == stored.rank && asked.alpha == stored.alpha &&
                             asked.targets == stored.targets))
        return ORTHIC_OK;
    return FAIL(error, ORTHIC_INVALID,
                "the adapter in %s has lora_rank %" PRId64 ", lora_alpha %g and lora_targets %s; "
                "leave those keys out to train it further, or merge it with lora_rank 0",
                t->init.text, stored.rank, stored.alpha,
                lora_targets_text(&t->model.config, stored.targets).text);
}

orthic_status plan_adapters(trainer *t, const orthic_settings *given, orthic_error *error) {
    run_settings *s = &t->state.settings;
    model_description *model = &t->model;
    const bool is_from_scratch = !s->init.text[0] && !s->from.text[0] && !t->folder.has_run;
    if (is_from_scratch && !settings_give(given, "lora_rank"))
        s->lora_rank = 0; /* in place of that of the configuration chat */
    if (s->lora_rank == 0)
        return drop_lora_keys(t, given, error);
    if (is_from_scratch)
        return FAIL(error, ORTHIC_INVALID,
                    "lora_rank is %" PRId64 ", but there is no model to adapt; name one with init, "
                    "or set lora_rank to 0",
                    s->lora_rank);
    lora_config lora = {.rank = s->lora_rank,
                        .alpha = s->lora_alpha > 0 ? s->lora_alpha : 2 * (double)s->lora_rank};
    TRY(lora_targets_parse(&model->config, s->lora_targets.text, &lora.targets, error));
    if (t->init.text[0])
        TRY(check_same_adapter(t, lora, error));
    if (t->init.text[0] && model->adapter.rank == 0)
        model->base.folder = t->init;
    if (!t->folder.has_run && !model->base.folder.text[0])
        return FAIL(error, ORTHIC_INVALID,
                    "lora_rank is %" PRId64 ", but from names a run without an adapter; to adapt "
                    "its model, name it with init",
                    s->lora_rank);
    /* For a branch. With init, plan_fine_tuning has refused it and named the key. */
    if (!t->folder.has_run && model_options_checksum(&model->config) != model->base.options)
        return FAIL(
            error, ORTHIC_INVALID,
            "norm_eps, or a key of the experts, the windows or the rotary embedding, differs from "
            "the base's, but an adapter cannot hold that; leave the key out, or set lora_rank to "
            "0");
    write_keys(&model->config, lora, s);
    model->config.lora = lora;
    return ORTHIC_OK;
}

orthic_status plan_trainable(trainer *t, orthic_error *error) {
    run_settings *s = &t->state.settings;
    const precision_kind precision = t->model.config.precision;
    if (s->lora_rank == 0) {
        parameter_table_set_trainable(&t->parameters, NULL, NULL);
        return ORTHIC_OK;
    }
    if (s->base_weights < 0)
        s->base_weights = may_use_int8(precision)       ? STORAGE_INT8
                          : precision == PRECISION_BF16 ? STORAGE_BF16
                                                        : STORAGE_FP32;
    if (is_float8(precision) && s->base_weights != STORAGE_FP32)
        return FAIL(error, ORTHIC_INVALID, "base_weights is %s, but precision %s needs fp32",
                    setting_text(s, "base_weights").text, setting_text(s, "precision").text);
    base_weights_freeze(&t->parameters, (weight_storage)s->base_weights);
    return ORTHIC_OK;
}
