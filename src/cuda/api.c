#include "cuda/api.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "base/symbols.h"

#define AS_SYMBOL(result, name, ...) {#name, offsetof(cuda_api, name)},

typedef struct {
    const char *what, *variable;
    const char *names[2]; /* the best first */
} library;

/* The file that the variable names; or one that the process has, as PyTorch's is; or the system's.
 */
static orthic_status open_library(const library *wanted, void **handle, orthic_error *error) {
    const char *chosen = getenv(wanted->variable);
    const bool is_chosen = chosen && *chosen;
    *handle = is_chosen ? dlopen(chosen, RTLD_NOW) : NULL;
    for (int loads = 0; !is_chosen && loads < 2; loads++)
        for (int i = 0; !*handle && i < COUNT_OF(wanted->names) && wanted->names[i]; i++)
            *handle = dlopen(wanted->names[i], RTLD_NOW | (loads ? 0 : RTLD_NOLOAD));
    if (*handle)
        return ORTHIC_OK;
    const char *cause = dlerror();
    return FAIL(error, ORTHIC_DEVICE, "%s cannot be loaded (%s); %s may name its file",
                wanted->what, cause ? cause : "no reason given", wanted->variable);
}

const char *driver_result_name(const cuda_api *api, driver_result result) {
    const char *name = NULL;
    return api->cuGetErrorName(result, &name) == DRIVER_OK && name ? name : "an unknown error";
}

static orthic_status load_driver(cuda_api *api, orthic_error *error) {
    static const symbol symbols[] = {DRIVER_FUNCTIONS(AS_SYMBOL)};
    void *handle;
    const library driver = {
        .what = "NVIDIA's driver", .variable = "ORTHIC_CUDA_DRIVER", .names = {"libcuda.so.1"}};
    TRY(open_library(&driver, &handle, error));
    const char *missing = find_symbols(handle, symbols, COUNT_OF(symbols), api);
    if (missing)
        return FAIL(error, ORTHIC_DEVICE,
                    "NVIDIA's driver lacks %s; install one for CUDA 12 or later", missing);
    driver_result result = api->cuInit(0);
    if (result == DRIVER_OK)
        result = api->cuDriverGetVersion(&api->driver_version);
    if (result == DRIVER_OK)
        result = api->cuDeviceGetCount(&api->device_count);
    return result == DRIVER_OK
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_DEVICE, "NVIDIA's driver does not start: %s (%d)",
                      driver_result_name(api, result), result);
}

orthic_status cuda_api_load_blas(cuda_api *api, orthic_error *error) {
    static const symbol symbols[] = {BLAS_FUNCTIONS(AS_SYMBOL)},
                        newer[] = {NEWER_BLAS_FUNCTIONS(AS_SYMBOL)};
    library blas = {.what = "cuBLAS 12 or 13",
                    .variable = "ORTHIC_CUBLAS",
                    .names = {"libcublas.so.13", "libcublas.so.12"}};
    if (api->driver_version > 0 && api->driver_version < 13000) /* too old for cuBLAS 13 */
        blas.names[0] = blas.names[1], blas.names[1] = "libcublas.so.13";
    void *handle;
    TRY(open_library(&blas, &handle, error));
    const char *missing = find_symbols(handle, symbols, COUNT_OF(symbols), api);
    if (missing)
        return FAIL(error, ORTHIC_DEVICE, "this cuBLAS lacks %s; use that of CUDA 12 or 13",
                    missing);
    find_symbols(handle, newer, COUNT_OF(newer), api);
    api->cublasGetProperty(BLAS_MAJOR, &api->blas_major);
    api->cublasGetProperty(BLAS_MINOR, &api->blas_minor);
    if (api->blas_major < 12)
        return FAIL(error, ORTHIC_DEVICE,
                    "this cuBLAS has version %d.%d; use that of CUDA 12 or 13", api->blas_major,
                    api->blas_minor);
    return ORTHIC_OK;
}

orthic_status cuda_api_load(cuda_api *api, orthic_error *error) {
    *api = (cuda_api){0};
    TRY(load_driver(api, error));
    return cuda_api_load_blas(api, error);
}
