/* Orthic: learning-rate schedules. base.h has the conventions, and docs/schedules.md the equations.
 *
 * A schedule has no state: it maps the number of updates done to a multiplier of the rate. */
#ifndef ORTHIC_SCHEDULE_H
#define ORTHIC_SCHEDULE_H

#include "orthic/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ORTHIC_INV_SQRT_WITH_WARMUP = 0,
    ORTHIC_CONSTANT_WITH_WARMUP = 1,
    ORTHIC_LINEAR_DECAY_WITH_WARMUP = 2,
    ORTHIC_COSINE_WITH_WARMUP = 3,
    ORTHIC_WARMUP_STABLE_DECAY = 4, /* the only one whose first update has a rate above 0 */
} orthic_schedule_kind;

typedef enum {
    ORTHIC_DECAY_LINEAR = 0,
    ORTHIC_DECAY_SQRT = 1,
    ORTHIC_DECAY_COSINE = 2,
} orthic_decay_type;

/* Times are in steps, and need not be whole. A kind ignores the fields that are not its own. */
typedef struct {
    size_t struct_size;
    orthic_schedule_kind kind;
    orthic_decay_type decay_type; /* of warmup-stable-decay */
    double t_warmup, t_max;
    double t_scale;       /* of the inverse square root; above 0 */
    double t_cooldown;    /* of the inverse square root, and of warmup-stable-decay's decay */
    double alpha_i;       /* the constant, or where the linear decay starts */
    double alpha_f;       /* where the last phase ends */
    double alpha_f_decay; /* the inverse square root's limit at infinite time; at least alpha_f */
} orthic_schedule;

static inline orthic_schedule orthic_schedule_defaults(orthic_schedule_kind kind) {
    orthic_schedule schedule = {sizeof schedule, kind, ORTHIC_DECAY_LINEAR, 0, 0, 0, 0, 1, 0, 0};
    return schedule;
}

/* The multiplier of the update that follows `step` finished ones. */
ORTHIC_API orthic_status orthic_schedule_multiplier(const orthic_schedule *schedule, int64_t step,
                                                    double *multiplier, orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
