#include "orthic/cuda.h"
#include "cuda/gemm.h"

orthic_status orthic_cuda_set_stream(orthic_context *context, int32_t device_index, void *stream,
                                     orthic_error *error) {
    gpu *g;
    TRY(gpu_find(context, device_index, &g, error));
    g->stream = stream;
    return ORTHIC_OK;
}

orthic_status orthic_cuda_set_allocator(orthic_context *context, int32_t device_index,
                                        const orthic_cuda_allocator *allocator,
                                        orthic_error *error) {
    gpu *g;
    orthic_cuda_allocator own = {.struct_size = sizeof own};
    TRY(options_read(&own, sizeof own, allocator, "the allocator", error));
    if (allocator && !own.allocate)
        return FAIL(error, ORTHIC_INVALID, "allocate is NULL; for the pool, pass no allocator");
    TRY(gpu_find(context, device_index, &g, error));
    g->allocator = own;
    return ORTHIC_OK;
}

orthic_status orthic_cuda_check(orthic_context *context, int32_t device_index, orthic_dtype dtype,
                                orthic_error *error) {
    if ((unsigned)dtype >= GPU_DTYPES)
        return FAIL(error, ORTHIC_INVALID, "dtype is %d; use an orthic_dtype of 16 bits or more",
                    (int)dtype);
    gpu *g;
    TRY(gpu_enter_checked(context, device_index, dtype, &g, error));
    return gpu_leave(g, error);
}
