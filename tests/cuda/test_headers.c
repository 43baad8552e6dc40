/* Our constants and prototypes against NVIDIA's headers, and our symbols against their libraries.
 */
#include <stdio.h>
#include <stdlib.h>

#include "cuda/api.h"
#include "support/harness.h"

#ifdef TOOLKIT_CUBLAS
#include <cublas_v2.h>
#include <cuda.h>

#define SAME_VALUE(name, theirs, value) _Static_assert((int)(theirs) == (value), #name);
CUDA_CONSTANTS(SAME_VALUE)

/* Each of our types is passed as theirs is. */
#define SAME_KIND(ours, theirs)                                                                \
    _Static_assert(sizeof(ours) == sizeof(theirs) &&                                           \
                       __builtin_classify_type((ours)0) == __builtin_classify_type((theirs)0), \
                   #ours)
SAME_KIND(driver_result, CUresult);
SAME_KIND(driver_capture, CUstreamCaptureStatus);
SAME_KIND(driver_context, CUcontext);
SAME_KIND(driver_stream, CUstream);
SAME_KIND(driver_event, CUevent);
SAME_KIND(driver_pool, CUmemoryPool);
SAME_KIND(driver_pool_attribute, CUmemPool_attribute);
SAME_KIND(driver_address, CUdeviceptr);
SAME_KIND(blas_status, cublasStatus_t);
SAME_KIND(blas_operation, cublasOperation_t);
SAME_KIND(blas_data_type, cudaDataType);
SAME_KIND(blas_compute_type, cublasComputeType_t);
SAME_KIND(blas_algorithm, cublasGemmAlgo_t);
SAME_KIND(blas_math, cublasMath_t);
SAME_KIND(blas_property, libraryPropertyType);
SAME_KIND(blas_handle, cublasHandle_t);

#define SAME_PLACE(ours, theirs)                                                               \
    _Static_assert(offsetof(driver_pool_properties, ours) == offsetof(CUmemPoolProps, theirs), \
                   #ours)
SAME_PLACE(allocation_type, allocType);
SAME_PLACE(location_type, location.type);
SAME_PLACE(device, location.id);
_Static_assert(sizeof(driver_pool_properties) == sizeof(CUmemPoolProps), "the pool's properties");

/* With theirs in their place, each prototype is theirs exactly. */
#define driver_result CUresult
#define driver_capture CUstreamCaptureStatus
#define driver_context CUcontext
#define driver_stream CUstream
#define driver_event CUevent
#define driver_pool CUmemoryPool
#define driver_pool_attribute CUmemPool_attribute
#define driver_pool_properties CUmemPoolProps
#define driver_address CUdeviceptr
#define blas_status cublasStatus_t
#define blas_operation cublasOperation_t
#define blas_data_type cudaDataType
#define blas_compute_type cublasComputeType_t
#define blas_algorithm cublasGemmAlgo_t
#define blas_math cublasMath_t
#define blas_property libraryPropertyType
#define blas_handle cublasHandle_t
#define SAME_PROTOTYPE(result, name, ...) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name);
DRIVER_FUNCTIONS(SAME_PROTOTYPE)
BLAS_FUNCTIONS(SAME_PROTOTYPE)
#if CUBLAS_VERSION >= 120500
NEWER_BLAS_FUNCTIONS(SAME_PROTOTYPE)
#endif

TEST(the_real_libraries_have_every_symbol) {
    cuda_api api;
    setenv("ORTHIC_CUBLAS", TOOLKIT_CUBLAS, 1),
        setenv("ORTHIC_CUDA_DRIVER", TOOLKIT_DRIVER_STUB, 1);
    assert_fails(cuda_api_load(&api, &error), ORTHIC_DEVICE, "does not start"); /* but lacks none */
    assert_ok(cuda_api_load_blas(&api, &error));
    assert_int_equal(api.blas_major, CUBLAS_VER_MAJOR);
    assert_int_equal(api.cublasGemmGroupedBatchedEx != NULL, CUBLAS_VERSION >= 120500);
}
#else
TEST(the_real_libraries_have_every_symbol) {
    puts("skipped: there is no CUDA toolkit here, or this build has sanitizers");
    skip();
}
#endif
