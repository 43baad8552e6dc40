/* The optimizer step, for callers inside the project. */
#pragma once

#include "base/context.h"
#include "orthic/optim.h"

/* Allocates all that steps on these parameters will need. */
orthic_status optimizer_reserve(orthic_context *context, orthic_parameter *parameters,
                                int64_t count, orthic_error *error);

/* About the scratch that a thread needs for a parameter whose tensors need not have data yet. */
int64_t optimizer_scratch_bytes(const orthic_parameter *parameter);
