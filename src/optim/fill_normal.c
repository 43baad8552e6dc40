#include "base/random.h"
#include "base/tensor.h"
#include "orthic/optim.h"
#include "threads/parallel.h"

typedef struct {
    const orthic_tensor *tensor;
    uint64_t key;
} fill_job;

static void fill_span(void *argument, int64_t first, int64_t end) {
    const fill_job *job = argument;
    float values[1024];
    for (int64_t at = first; at < end; at += COUNT_OF(values)) {
        const int64_t count = min_i64(COUNT_OF(values), end - at);
        random_normal(job->key, at, count, 1, values);
        tensor_store(job->tensor, at, count, values);
    }
}

orthic_status orthic_fill_normal(orthic_context *context, const orthic_tensor *tensor,
                                 uint64_t seed, orthic_error *error) {
    TRY(context_check(context, error));
    TRY(tensor_check_output(tensor, "tensor", error));
    parallel_spans(context, tensor_count(tensor), 1, fill_span,
                   &(fill_job){.tensor = tensor, .key = random_key(seed, RANDOM_FILL, 0)});
    return ORTHIC_OK;
}
