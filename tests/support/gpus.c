#include "support/gpus.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static stand_in_controls *controls;
static orthic_tensor copies[256];
static int copy_count;

__attribute__((constructor)) static void choose_libraries(void) {
    if (getenv("ORTHIC_TEST_GPU"))
        return;
    setenv("ORTHIC_CUDA_DRIVER", STAND_IN_PATH, 1), setenv("ORTHIC_CUBLAS", STAND_IN_PATH, 1);
    void *library = dlopen(STAND_IN_PATH, RTLD_NOW);
    controls = library ? dlsym(library, "stand_in") : NULL;
    if (!controls)
        abort();
}

stand_in_controls *the_stand_in(void) {
    if (!controls) {
        puts("skipped: it steers the stand-in, and this is a real GPU");
        skip();
    } else {
        controls->single_products = controls->batched_products = controls->grouped_products =
            controls->waits = 0;
    }
    return controls;
}

static int64_t bytes_of(const orthic_tensor *tensor) {
    int64_t last = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        last += (tensor->shape[axis] - 1) * tensor->strides[axis];
    return tensor_count(tensor) ? (last + 1) * dtype_bytes(tensor->dtype) : 0;
}

orthic_tensor on_gpu(orthic_context *on, int device, const orthic_tensor *tensor) {
    if (tensor_is_absent(tensor))
        return *tensor;
    gpu *g;
    orthic_tensor copy = *tensor;
    assert_ok(gpu_enter(on, device, &g, &error));
    copy.device = ORTHIC_CUDA, copy.device_index = device,
    copy.data = gpu_allocate(g, bytes_of(tensor));
    gpu_upload(g, copy.data, tensor->data, bytes_of(tensor));
    gpu_wait(g);
    assert_ok(gpu_leave(g, &error));
    assert_true(copy_count < COUNT_OF(copies));
    return copies[copy_count++] = copy;
}

void copy_back(orthic_context *on, const orthic_tensor *copy, const orthic_tensor *tensor) {
    gpu *g;
    assert_ok(gpu_enter(on, copy->device_index, &g, &error));
    gpu_download(g, tensor->data, copy->data, bytes_of(tensor));
    gpu_wait(g);
    assert_ok(gpu_leave(g, &error));
}

void release_copies(orthic_context *on) {
    for (gpu *g; copy_count > 0;) {
        assert_ok(gpu_enter(on, copies[--copy_count].device_index, &g, &error));
        gpu_free(g, copies[copy_count].data);
        gpu_wait(g);
        assert_ok(gpu_leave(g, &error));
    }
    release_arrays();
    assert_true(!controls || (controls->violations == 0 && controls->current_contexts == 0));
}
