#include "model/layers/cached_convolution.h"

#include <string.h>

#include "threads/parallel.h"

typedef struct {
    const pass *p;
    const model_parameter *weights;
    const float *x;
    float *y;
} cached_job;

static float *cached_input(const cached_job *job, int64_t sequence, int64_t token) {
    const model_parameter *w = job->weights;
    const int64_t convolution = 2 * w->layer + (w->parts[0].module == MODULE_FEED_FORWARD_CONV);
    return kv_cache_convolution_inputs(job->p->cache, sequence, token / PAGE_TOKENS) +
           (convolution * PAGE_TOKENS + token % PAGE_TOKENS) * w->cols;
}

static void convolve_sequence(void *argument, int64_t sequence, orthic_context *worker) {
    const cached_job *job = argument;
    const token_batch *batch = job->p->batch;
    const int64_t width = job->weights->cols, end = batch->cu_seqlens[sequence + 1];
    for (int64_t row = batch->cu_seqlens[sequence]; row < end; row++) {
        const int64_t token = job->p->cache->sequences[sequence].length - (end - row);
        float *y = memcpy(job->y + row * width, job->x + row * width, (size_t)width * sizeof *y);
        memcpy(cached_input(job, sequence, token), y, (size_t)width * sizeof *y);
        for (int64_t j = 0; j < min_i64(job->weights->rows, token + 1); j++)
            kernels_of(worker)->add_scaled(y, cached_input(job, sequence, token - j),
                                           values_of(job->weights) + j * width, width);
    }
}

void convolve_with_cache(const pass *p, const model_parameter *weights, const float *x, float *y) {
    parallel_for(context_for_elements(p->net->context, p->rows * weights->cols),
                 p->batch->sequences, convolve_sequence,
                 &(cached_job){.p = p, .weights = weights, .x = x, .y = y});
}
