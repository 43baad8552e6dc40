#include "train/plan/plan_ranks.h"

#include <inttypes.h>

#include "files/checksum.h"

/* What must be the same on all ranks before the first step. */
typedef struct {
    run_settings settings;
    uint64_t data_fingerprint, weights_checksum;
    int64_t step;
    isa_id isa;
} rank_setup;

/* Machines may keep their files in different places, and have different numbers of cores. */
static bool may_differ(const option *key) {
    static const char *const names[] = {"data", "val_data", "tokenizer", "init", "base", "threads"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(key->name, names[i]) == 0)
            return true;
    return key->traits & SETTING_IGNORED;
}

static orthic_status compare(const trainer *t, const rank_setup *own, const rank_setup *first,
                             orthic_error *error) {
    if (own->step != first->step)
        return FAIL(error, ORTHIC_INVALID,
                    "it would start at step %" PRId64 ", but rank 0 at %" PRId64
                    "; all ranks must see the same folder %s",
                    own->step, first->step, t->out.text);
    const option_table table = settings_table();
    for (const option *key = table.options; key < table.options + table.count; key++) {
        const option_text values[] = {option_format(key, &own->settings),
                                      option_format(key, &first->settings)};
        if (!may_differ(key) && strcmp(values[0].text, values[1].text) != 0)
            return FAIL(error, ORTHIC_INVALID,
                        "its %s is '%s', but that of rank 0 is '%s'; start all ranks with the same "
                        "settings",
                        key->name, values[0].text, values[1].text);
    }
    if (own->data_fingerprint != first->data_fingerprint)
        return FAIL(error, ORTHIC_INVALID, "its data %s differs from that of rank 0",
                    own->settings.data.text);
    if (own->weights_checksum != first->weights_checksum)
        return FAIL(error, ORTHIC_INVALID, "its first weights differ from those of rank 0");
    if (own->isa != first->isa && t->optimizer.replicated.count > 0)
        return FAIL(
            error, ORTHIC_INVALID,
            "it computes with %s and rank 0 with %s, so with replicate_mesh_grad_sync their "
            "weights would drift apart; set ORTHIC_ISA for all",
            isa_name(own->isa), isa_name(first->isa));
    return ORTHIC_OK;
}

static uint64_t weights_checksum(const parameter_table *table) {
    uint64_t sum = 0;
    for (const model_parameter *p = table->items; p < table->items + table->count; p++)
        sum = checksum(sum, p->data, parameter_bytes(p));
    return sum;
}

orthic_status check_ranks_match(trainer *t, orthic_error *error) {
    if (!t->ranks.mpi)
        return ORTHIC_OK;
    short_text release, own_release = {""};
    snprintf(own_release.text, sizeof own_release.text, ORTHIC_VERSION " (%zu)",
             sizeof(rank_setup));
    release = own_release;
    ranks_broadcast(&t->ranks, &release, sizeof release);
    TRY(ranks_agree(&t->ranks,
                    strcmp(release.text, own_release.text) == 0
                        ? ORTHIC_OK
                        : FAIL(error, ORTHIC_INVALID, "it has Orthic %s, but rank 0 has %s",
                               own_release.text, release.text),
                    error));
    const rank_setup own = {.settings = t->state.settings,
                            .data_fingerprint = t->state.data_fingerprint,
                            .weights_checksum = weights_checksum(&t->parameters),
                            .step = t->state.step,
                            .isa = t->context->isa};
    rank_setup first = own;
    ranks_broadcast(&t->ranks, &first, sizeof first);
    return ranks_agree(&t->ranks, compare(t, &own, &first, error), error);
}
