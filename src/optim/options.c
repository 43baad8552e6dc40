#include <float.h>
#include <inttypes.h>

#include "optim/update.h"

static orthic_status check_not_negative(double value, const char *name, orthic_error *error) {
    if (!(value >= 0 && value <= FLT_MAX))
        return FAIL(error, ORTHIC_INVALID, "%s is %g; it must be finite and at least 0", name,
                    value);
    return ORTHIC_OK;
}

/* AdamW's corrections would divide by zero at 1. */
static orthic_status check_beta(double value, const char *name, bool may_be_one,
                                orthic_error *error) {
    if (!(value >= 0 && (value < 1 || (value == 1 && may_be_one))))
        return FAIL(error, ORTHIC_INVALID, "%s is %g; it must be at least 0 and %s 1", name, value,
                    may_be_one ? "at most" : "below");
    return ORTHIC_OK;
}

static orthic_status check_numbers(const orthic_optimizer_options *o, algorithm_kind kind,
                                   orthic_error *error) {
    TRY(check_not_negative(o->lr, "lr", error));
    TRY(check_not_negative(o->weight_decay, "weight_decay", error));
    TRY(check_not_negative(o->epsilon, "epsilon", error));
    TRY(check_not_negative(o->mu, o->algorithm == ORTHIC_DION2 ? "ef_decay (mu)" : "mu", error));
    TRY(check_not_negative(o->dampening, "dampening", error));
    TRY(check_beta(o->beta1, "beta1", o->algorithm != ORTHIC_ADAMW, error));
    TRY(check_beta(o->beta2, "beta2", o->algorithm != ORTHIC_ADAMW, error));
    TRY(check_beta(o->muon_beta2, "muon_beta2", true, error));
    if (!(o->fraction > 0 && o->fraction <= 1))
        return FAIL(error, ORTHIC_INVALID, "%sfraction is %g; it must be above 0 and at most 1",
                    kind == KIND_LOW_RANK ? "rank_" : "", o->fraction);
    if (o->rank_multiple_of < 1 || o->num_heads < 1)
        return FAIL(error, ORTHIC_INVALID, "%s is %" PRId64 "; it must be at least 1",
                    o->num_heads < 1 ? "num_heads" : "rank_multiple_of",
                    o->num_heads < 1 ? o->num_heads : o->rank_multiple_of);
    if ((unsigned)o->adjust_lr > ORTHIC_ADJUST_ORIGINAL)
        return FAIL(error, ORTHIC_INVALID, "adjust_lr is %d; use an orthic_adjust_lr",
                    (int)o->adjust_lr);
    return ORTHIC_OK;
}

/* The first option in use that a matrix algorithm of this kind lacks, or NULL. */
static const char *unsupported_option(const orthic_optimizer_options *o, algorithm_kind kind) {
    if (kind == KIND_LOW_RANK &&
        (o->num_heads > 1 || o->flatten || o->adjust_lr != ORTHIC_ADJUST_SPECTRAL_NORM))
        return o->num_heads > 1 ? "num_heads" : o->flatten ? "flatten" : "adjust_lr";
    if (kind != KIND_WHOLE && (o->split_sizes || o->nesterov || o->cautious_wd))
        return o->split_sizes ? "split_sizes" : o->nesterov ? "nesterov" : "cautious_wd";
    return NULL;
}

orthic_status options_check(const orthic_optimizer_options *o, const algorithm **method,
                            orthic_error *error) {
    static const algorithm *const all[] = {
        [ORTHIC_ADAMW] = &adamw_algorithm,      [ORTHIC_LION] = &lion_algorithm,
        [ORTHIC_MUON] = &muon_algorithm,        [ORTHIC_NORMUON] = &normuon_algorithm,
        [ORTHIC_DION] = &dion_algorithm,        [ORTHIC_DION2] = &dion2_algorithm,
        [ORTHIC_NORDION2] = &nordion2_algorithm};
    if ((unsigned)o->algorithm >= COUNT_OF(all))
        return FAIL(error, ORTHIC_INVALID, "algorithm is %d; use an orthic_algorithm",
                    (int)o->algorithm);
    const algorithm_kind kind = (*method = all[o->algorithm])->kind;
    TRY(check_numbers(o, kind, error));
    if (kind == KIND_ELEMENTWISE)
        return ORTHIC_OK;
    if (unsupported_option(o, kind))
        return FAIL(error, ORTHIC_INVALID,
                    "%s cannot honour %s; leave it at its default, or use muon or normuon",
                    (*method)->name, unsupported_option(o, kind));
    if (o->flatten + (o->num_heads > 1) + (o->split_sizes != NULL) > 1)
        return FAIL(error, ORTHIC_INVALID,
                    "flatten, num_heads and split_sizes exclude each other; set one");
    return ORTHIC_OK;
}
