/* The parts of NVIDIA's driver and of cuBLAS that are used, so that no toolkit is needed.
 * tests/cuda/test_headers.c holds them against NVIDIA's headers. */
#pragma once

#include "base/error.h"

typedef int driver_result, driver_capture, driver_pool_attribute, blas_status, blas_operation,
    blas_data_type, blas_compute_type, blas_algorithm, blas_math, blas_property;
typedef void *driver_context, *driver_stream, *driver_event, *driver_pool, *blas_handle;
typedef unsigned long long driver_address;

/* CUmemPoolProps. */
typedef struct {
    int allocation_type, handle_types, location_type, device;
    void *zeros[9];
} driver_pool_properties;

/* Our name, NVIDIA's, and the value. */
#define CUDA_CONSTANTS(X)                                                         \
    X(DRIVER_OK, CUDA_SUCCESS, 0)                                                 \
    X(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                          \
    X(DRIVER_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                \
    X(NOT_CAPTURING, CU_STREAM_CAPTURE_STATUS_NONE, 0)                            \
    X(EVENT_WITHOUT_TIMING, CU_EVENT_DISABLE_TIMING, 2)                           \
    X(PINNED_ALLOCATION, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                        \
    X(LOCATED_ON_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE, 1)                          \
    X(POOL_RELEASE_THRESHOLD, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)               \
    X(BLAS_OK, CUBLAS_STATUS_SUCCESS, 0)                                          \
    X(BLAS_OUT_OF_MEMORY, CUBLAS_STATUS_ALLOC_FAILED, 3)                          \
    X(BLAS_NOT_SUPPORTED, CUBLAS_STATUS_NOT_SUPPORTED, 15)                        \
    X(BLAS_PLAIN, CUBLAS_OP_N, 0)                                                 \
    X(BLAS_TRANSPOSED, CUBLAS_OP_T, 1)                                            \
    X(BLAS_FLOAT32, CUDA_R_32F, 0)                                                \
    X(BLAS_FLOAT64, CUDA_R_64F, 1)                                                \
    X(BLAS_FLOAT16, CUDA_R_16F, 2)                                                \
    X(BLAS_BFLOAT16, CUDA_R_16BF, 14)                                             \
    X(BLAS_SUMS_FLOAT32, CUBLAS_COMPUTE_32F, 68)                                  \
    X(BLAS_SUMS_FLOAT64, CUBLAS_COMPUTE_64F, 70)                                  \
    X(BLAS_ANY_ALGORITHM, CUBLAS_GEMM_DEFAULT, -1)                                \
    X(BLAS_WIDE_REDUCTIONS, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16) \
    X(BLAS_MAJOR, MAJOR_VERSION, 0)                                               \
    X(BLAS_MINOR, MINOR_VERSION, 1)

#define AS_ENUMERATOR(name, theirs, value) name = (value),
enum { CUDA_CONSTANTS(AS_ENUMERATOR) };

/* The result, the symbol, and the parameters. */
// clang-format off
#define DRIVER_FUNCTIONS(X) \
    X(driver_result, cuInit, unsigned) \
    X(driver_result, cuDriverGetVersion, int *) \
    X(driver_result, cuGetErrorName, driver_result, const char **) \
    X(driver_result, cuDeviceGetCount, int *) \
    X(driver_result, cuDeviceGet, int *, int) \
    X(driver_result, cuDeviceGetName, char *, int, int) \
    X(driver_result, cuDevicePrimaryCtxRetain, driver_context *, int) \
    X(driver_result, cuDevicePrimaryCtxRelease_v2, int) \
    X(driver_result, cuCtxPushCurrent_v2, driver_context) \
    X(driver_result, cuCtxPopCurrent_v2, driver_context *) \
    X(driver_result, cuMemPoolCreate, driver_pool *, const driver_pool_properties *) \
    X(driver_result, cuMemPoolSetAttribute, driver_pool, driver_pool_attribute, void *) \
    X(driver_result, cuMemPoolDestroy, driver_pool) \
    X(driver_result, cuMemAllocFromPoolAsync, driver_address *, size_t, driver_pool, driver_stream) \
    X(driver_result, cuMemFreeAsync, driver_address, driver_stream) \
    X(driver_result, cuMemcpyHtoDAsync_v2, driver_address, const void *, size_t, driver_stream) \
    X(driver_result, cuMemcpyDtoHAsync_v2, void *, driver_address, size_t, driver_stream) \
    X(driver_result, cuMemcpyDtoDAsync_v2, driver_address, driver_address, size_t, driver_stream) \
    X(driver_result, cuMemsetD2D16Async, driver_address, size_t, unsigned short, size_t, size_t, \
      driver_stream) \
    X(driver_result, cuStreamSynchronize, driver_stream) \
    X(driver_result, cuStreamIsCapturing, driver_stream, driver_capture *) \
    X(driver_result, cuEventCreate, driver_event *, unsigned) \
    X(driver_result, cuEventRecord, driver_event, driver_stream) \
    X(driver_result, cuEventQuery, driver_event) \
    X(driver_result, cuEventSynchronize, driver_event) \
    X(driver_result, cuEventDestroy_v2, driver_event)

#define BLAS_FUNCTIONS(X) \
    X(blas_status, cublasGetProperty, blas_property, int *) \
    X(const char *, cublasGetStatusName, blas_status) \
    X(blas_status, cublasCreate_v2, blas_handle *) \
    X(blas_status, cublasDestroy_v2, blas_handle) \
    X(blas_status, cublasSetStream_v2, blas_handle, driver_stream) \
    X(blas_status, cublasSetMathMode, blas_handle, blas_math) \
    X(blas_status, cublasNrm2Ex, blas_handle, int, const void *, blas_data_type, int, void *, \
      blas_data_type, blas_data_type) \
    X(blas_status, cublasScalEx, blas_handle, int, const void *, blas_data_type, void *, \
      blas_data_type, int, blas_data_type) \
    X(blas_status, cublasGemmEx, blas_handle, blas_operation, blas_operation, int, int, int, \
      const void *, const void *, blas_data_type, int, const void *, blas_data_type, int, \
      const void *, void *, blas_data_type, int, blas_compute_type, blas_algorithm) \
    X(blas_status, cublasGemmStridedBatchedEx, blas_handle, blas_operation, blas_operation, int, \
      int, int, const void *, const void *, blas_data_type, int, long long, const void *, \
      blas_data_type, int, long long, const void *, void *, blas_data_type, int, long long, int, \
      blas_compute_type, blas_algorithm)

/* Absent before CUDA 12.5. */
#define NEWER_BLAS_FUNCTIONS(X) \
    X(blas_status, cublasGemmGroupedBatchedEx, blas_handle, const blas_operation *, \
      const blas_operation *, const int *, const int *, const int *, const void *, \
      const void *const *, blas_data_type, const int *, const void *const *, blas_data_type, \
      const int *, const void *, void *const *, blas_data_type, const int *, int, const int *, \
      blas_compute_type)
// clang-format on

#define CUDA_FUNCTIONS(X) DRIVER_FUNCTIONS(X) BLAS_FUNCTIONS(X) NEWER_BLAS_FUNCTIONS(X)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define AS_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct {
    CUDA_FUNCTIONS(AS_POINTER)
    int driver_version; /* 13010 for CUDA 13.1 */
    int blas_major, blas_minor, device_count;
} cuda_api;

/* Loads and starts the driver, then loads cuBLAS. Both stay loaded. */
orthic_status cuda_api_load(cuda_api *api, orthic_error *error);

/* Loads only cuBLAS, which needs no driver. */
orthic_status cuda_api_load_blas(cuda_api *api, orthic_error *error);

const char *driver_result_name(const cuda_api *api, driver_result result);
