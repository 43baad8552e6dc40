/* The device that a benchmark runs on. On the CPU these functions do nothing. */
#pragma once

#include "threads/context.h"

#define DEVICE_FLAG(type)                                                        \
    {FLAG(type, device, OPTION_CHOICE), .choices = "cpu, cuda", .preset = "cpu", \
     .help = "cuda is the first GPU."}

/* Such as "2 threads, avx2", or the GPU's name. Fails if there is no such device. */
typedef struct {
    char text[160];
} device_label;
device_label processor_label(const orthic_context *context);
orthic_status device_describe(orthic_context *context, orthic_device device, device_label *label,
                              orthic_error *error);

/* A view of a dense tensor's values there. Release it after a failure too. */
orthic_status device_place(orthic_context *context, orthic_device device, const orthic_tensor *host,
                           orthic_tensor *placed, orthic_error *error);
void device_release(orthic_context *context, const orthic_tensor *placed);

orthic_status device_fetch(orthic_context *context, const orthic_tensor *placed,
                           const orthic_tensor *host, orthic_error *error);

/* Until the work of earlier calls is done. */
orthic_status device_wait(orthic_context *context, orthic_device device, orthic_error *error);
