#include "cuda/gpu.h"

#include <stdlib.h>

struct gpu_set {
    cuda_api api;
    gpu all[]; /* [api.device_count] */
};

/* The driver may have ended already: at the process's exit, or in a forked child. */
static void release(struct gpu_set *set) {
    for (gpu *g = set->all; g < set->all + set->api.device_count; g++) {
        if (!g->primary || set->api.cuCtxPushCurrent_v2(g->primary) != DRIVER_OK)
            continue;
        g->stream = NULL; /* the caller's may be gone */
        gpu_release_memory(g);
        if (g->handle)
            set->api.cublasDestroy_v2(g->handle);
        set->api.cuCtxPopCurrent_v2(&(driver_context){0});
        set->api.cuDevicePrimaryCtxRelease_v2(g->device);
    }
    free(set);
}

static orthic_status load(orthic_context *context, orthic_error *error) {
    cuda_api api;
    TRY(cuda_api_load(&api, error));
    struct gpu_set *set = calloc(1, sizeof *set + (size_t)api.device_count * sizeof(gpu));
    if (!set)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the list of GPUs");
    set->api = api;
    for (int i = 0; i < api.device_count; i++)
        set->all[i].api = &set->api, set->all[i].index = i;
    context->gpus = set, context->release_gpus = release;
    return ORTHIC_OK;
}

orthic_status gpu_find(orthic_context *context, int index, gpu **found, orthic_error *error) {
    TRY(context_check(context, error));
    if (!context->gpus)
        TRY(load(context, error));
    const int count = context->gpus->api.device_count;
    if (index < 0 || index >= count)
        return FAIL(error, ORTHIC_DEVICE, "there is no cuda:%d; the driver shows %d GPU%s", index,
                    count, plural(count));
    *found = &context->gpus->all[index];
    return ORTHIC_OK;
}

static void create_handle(gpu *g) {
    blas_handle made = NULL;
    gpu_refuse_capture(g);
    BLAS(g, cublasCreate_v2, &made);
    if (gpu_has_failed(g))
        return;
    BLAS(g, cublasSetMathMode, made, BLAS_WIDE_REDUCTIONS);
    if (gpu_has_failed(g))
        g->api->cublasDestroy_v2(made);
    else
        g->handle = made;
}

static orthic_status report(const gpu *g, orthic_error *error) {
    if (error && gpu_has_failed(g))
        *error = g->failure;
    return g->failure.status;
}

orthic_status gpu_enter(orthic_context *context, int index, gpu **entered, orthic_error *error) {
    TRY(gpu_find(context, index, entered, error));
    gpu *g = *entered;
    g->failure.status = ORTHIC_OK;
    if (!g->primary) {
        driver_context primary = NULL;
        DRIVER(g, cuDeviceGet, &g->device, index);
        DRIVER(g, cuDevicePrimaryCtxRetain, &primary, g->device);
        g->primary = gpu_has_failed(g) ? NULL : primary;
    }
    DRIVER(g, cuCtxPushCurrent_v2, g->primary);
    TRY(report(g, error));
    if (!g->handle)
        create_handle(g);
    if (g->stream != g->handles_stream)
        BLAS(g, cublasSetStream_v2, g->handle, g->stream);
    if (gpu_has_failed(g))
        return gpu_leave(g, error);
    g->handles_stream = g->stream;
    return ORTHIC_OK;
}

orthic_status gpu_leave(gpu *g, orthic_error *error) {
    gpu_note_driver(g, "cuCtxPopCurrent", g->api->cuCtxPopCurrent_v2(&(driver_context){0}));
    return report(g, error);
}
