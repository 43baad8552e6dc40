/* Orthic: NVIDIA GPUs, through a cuBLAS that is loaded at run time. base.h has the conventions.
 *
 * The segment products and orthic_newton_schulz take views whose `device` is ORTHIC_CUDA. Their
 * memory belongs to the primary context of GPU `device_index`, as that of cudaMalloc does. A call
 * queues its work on a stream and returns; the memory must last until the stream has done it. */
#ifndef ORTHIC_CUDA_H
#define ORTHIC_CUDA_H

#include "orthic/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Later calls of this context on that GPU use `stream`, a cudaStream_t. At first it is NULL, the
 * default stream. */
ORTHIC_API orthic_status orthic_cuda_set_stream(orthic_context *context, int32_t device_index,
                                                void *stream, orthic_error *error);

/* Whether the libraries load, and the GPU gets a small known product of that dtype right. A
 * context's first operation on each GPU and dtype does this by itself. It waits for the stream. */
ORTHIC_API orthic_status orthic_cuda_check(orthic_context *context, int32_t device_index,
                                           orthic_dtype dtype, orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
