#include "cli/bench/device.h"

#include <stdio.h>

#include "base/tensor.h"
#include "cuda/gpu.h"

device_label processor_label(const orthic_context *context) {
    device_label label;
    snprintf(label.text, sizeof label.text, "%d thread%s, %s", context->threads,
             plural(context->threads), isa_name(context->isa));
    return label;
}

orthic_status device_describe(orthic_context *context, orthic_device device, device_label *label,
                              orthic_error *error) {
    *label = processor_label(context);
    if (device == ORTHIC_CPU)
        return ORTHIC_OK;
    gpu *g;
    TRY(gpu_enter(context, 0, &g, error));
    DRIVER(g, cuDeviceGetName, label->text, sizeof label->text, g->device);
    return gpu_leave(g, error);
}

orthic_status device_place(orthic_context *context, orthic_device device, const orthic_tensor *host,
                           orthic_tensor *placed, orthic_error *error) {
    *placed = *host;
    if (device == ORTHIC_CPU)
        return ORTHIC_OK;
    gpu *g;
    TRY(gpu_enter(context, 0, &g, error));
    placed->device = device, placed->data = gpu_allocate(g, tensor_bytes(host));
    gpu_upload(g, placed->data, host->data, tensor_bytes(host));
    gpu_wait(g);
    return gpu_leave(g, error);
}

void device_release(orthic_context *context, const orthic_tensor *placed) {
    gpu *g;
    if (placed->device == ORTHIC_CPU || gpu_enter(context, 0, &g, NULL) != ORTHIC_OK)
        return;
    gpu_free(g, placed->data);
    gpu_leave(g, NULL);
}

orthic_status device_fetch(orthic_context *context, const orthic_tensor *placed,
                           const orthic_tensor *host, orthic_error *error) {
    if (placed->device == ORTHIC_CPU)
        return ORTHIC_OK;
    gpu *g;
    TRY(gpu_enter(context, 0, &g, error));
    gpu_download(g, host->data, placed->data, tensor_bytes(host));
    gpu_wait(g);
    return gpu_leave(g, error);
}

orthic_status device_wait(orthic_context *context, orthic_device device, orthic_error *error) {
    const orthic_tensor nothing = {.device = device, .rank = 1};
    return device_fetch(context, &nothing, &nothing, error);
}
