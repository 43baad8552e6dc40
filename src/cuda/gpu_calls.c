#include "cuda/gpu_calls.h"

void gpu_note_driver(gpu *g, const char *name, driver_result result) {
    if (result != DRIVER_OK && !gpu_has_failed(g))
        error_set(&g->failure, result == DRIVER_OUT_OF_MEMORY ? ORTHIC_NO_MEMORY : ORTHIC_DEVICE,
                  "%s failed on cuda:%d: %s", name, g->index, driver_result_name(g->api, result));
}

void gpu_note_blas(gpu *g, const char *name, blas_status status) {
    if (status != BLAS_OK && !gpu_has_failed(g))
        error_set(&g->failure, status == BLAS_OUT_OF_MEMORY ? ORTHIC_NO_MEMORY : ORTHIC_DEVICE,
                  "%s failed on cuda:%d: %s", name, g->index, g->api->cublasGetStatusName(status));
}

void gpu_wait(gpu *g) {
    gpu_note_driver(g, "cuStreamSynchronize", g->api->cuStreamSynchronize(g->stream));
}

bool gpu_is_capturing(gpu *g) {
    driver_capture state = NOT_CAPTURING;
    DRIVER(g, cuStreamIsCapturing, g->stream, &state);
    return state != NOT_CAPTURING;
}

void gpu_refuse_capture(gpu *g) {
    if (gpu_is_capturing(g))
        error_set(&g->failure, ORTHIC_INVALID,
                  "a thread's first use of a dtype on cuda:%d waits for the stream; run all passes "
                  "once before capturing a graph",
                  g->index);
}
