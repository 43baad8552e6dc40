#include "cli/bench/timing.h"

#include <stdlib.h>

#include "base/random.h"
#include "base/select.h"
#include "base/system.h"
#include "base/tensor.h"
#include "cli/bench/device.h"
#include "matmul/matmul.h"

#define ROUND_SECONDS 0.03

static orthic_status time_round(orthic_context *context, contender *c, double *seconds,
                                orthic_error *error) {
    const double start = system_seconds();
    /* The calls run in growing batches, since reading the clock or waiting for a GPU takes time. */
    for (int64_t calls = 0;;) {
        for (const int64_t end = calls + 1 + (c->device == ORTHIC_CPU ? calls / 8 : 3 * calls);
             calls < end; calls++)
            TRY(c->call(c->argument, error));
        TRY(device_wait(context, c->device, error));
        const double spent = system_seconds() - start;
        *seconds = spent / (double)calls;
        if (spent >= ROUND_SECONDS)
            return ORTHIC_OK;
    }
}

orthic_status time_interleaved(orthic_context *context, contender *contenders, int count,
                               double *peak, orthic_error *error) {
    double peaks[TIMING_ROUNDS];
    for (int round = 0; round < TIMING_ROUNDS; round++) {
        peaks[round] = peak ? measure_fma_peak(context) : 0;
        for (int i = 0; i < count; i++)
            TRY(time_round(context, &contenders[i], &contenders[i].seconds[round], error));
    }
    for (int i = 0; i < count; i++)
        sort_doubles(contenders[i].seconds, TIMING_ROUNDS);
    sort_doubles(peaks, TIMING_ROUNDS);
    if (peak)
        *peak = peaks[TIMING_ROUNDS / 2];
    return ORTHIC_OK;
}

orthic_status random_array(int64_t count, uint64_t seed, float **values, orthic_error *error) {
    orthic_tensor tensor = orthic_matrix(NULL, 1, count);
    const orthic_status status = random_tensor(seed, &tensor, error);
    *values = tensor.data;
    return status;
}

orthic_status random_tensor(uint64_t seed, orthic_tensor *tensor, orthic_error *error) {
    const int64_t count = tensor_count(tensor), bytes = size_mul(count, dtype_bytes(tensor->dtype));
    tensor->data = bytes <= system_memory_available() ? memory_allocate(bytes) : NULL;
    if (!tensor->data)
        return OUT_OF_MEMORY(error, bytes, "the benchmark's data");
    float values[1024];
    for (int64_t at = 0; at < count; at += COUNT_OF(values)) {
        const int64_t piece = min_i64(COUNT_OF(values), count - at);
        random_normal(random_mix(seed), at, piece, 1, values);
        tensor_store(tensor, at, piece, values);
    }
    return ORTHIC_OK;
}

double element_of(const orthic_tensor *tensor, int64_t index) {
    float value;
    tensor_load(tensor, index, 1, &value);
    return value;
}

orthic_status context_with_threads(int64_t threads, orthic_context **context, orthic_error *error) {
    orthic_context_options options = orthic_context_defaults();
    options.threads = (int32_t)threads;
    return orthic_context_create(&options, context, error);
}
