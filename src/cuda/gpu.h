/* A context's state on one GPU. Work lies between gpu_enter and gpu_leave, and is queued on the
 * stream. */
#pragma once

#include "cuda/gpu_memory.h"
#include "threads/context.h"

/* The first call loads the libraries. */
orthic_status gpu_find(orthic_context *context, int index, gpu **found, orthic_error *error);

/* gpu_find, which also makes the GPU the thread's current one. Call gpu_leave only after a success.
 */
orthic_status gpu_enter(orthic_context *context, int index, gpu **entered, orthic_error *error);
orthic_status gpu_leave(gpu *g, orthic_error *error);
