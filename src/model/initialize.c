#include "model/initialize.h"

#include "base/random.h"
#include "model/tensors.h"
#include "threads/parallel.h"

typedef struct {
    uint64_t key;
    float deviation, constant; /* the latter if the former is 0 */
    float *values;
} draw_job;

static void draw_span(void *argument, int64_t first, int64_t end) {
    const draw_job *job = argument;
    if (job->deviation != 0)
        random_normal(job->key, first, end - first, job->deviation, job->values + first);
    else
        for (int64_t i = first; i < end; i++)
            job->values[i] = job->constant;
}

static double first_variance(const model_tensor *t, int64_t layers, init_scheme scheme) {
    /* PEFT's variance for A. With B at zero, an adapter starts without effect. */
    if (t->parameter->kind == PARAMETER_LORA_A)
        return 1 / (3 * (double)t->cols);
    if (t->parameter->kind == PARAMETER_LORA_B)
        return 0;
    const bool writes_stream = t->module == MODULE_ATTENTION_OUT || t->module == MODULE_DOWN ||
                               t->module == MODULE_EXPERT_DOWN;
    if (t->role == ROLE_VECTOR ||
        (scheme == INIT_ZERO_OUTPUT && (writes_stream || t->module == MODULE_HEAD)))
        return 0;
    if (scheme == INIT_GPT2)
        return 0.02 * 0.02 / (writes_stream ? 2 * (double)layers : 1);
    return t->role == ROLE_EMBEDDING ? 1
                                     : fmin(1, (double)t->rows / (double)t->cols) / (double)t->cols;
}

static void initialize(orthic_context *context, const parameter_table *table, init_scheme scheme,
                       uint64_t seed, bool only_adapters) {
    /* Adapters are numbered down from the end, so that they leave the other draws as they are. */
    uint64_t next_plain = 0, next_adapter = UINT64_MAX;
    for (int64_t i = 0; i < table->tensor_count; i++) {
        const model_tensor t = model_tensor_at(table, i);
        const bool is_gain = t.role == ROLE_VECTOR && t.parameter->kind == PARAMETER_WEIGHT;
        const uint64_t number = is_adapter(t.parameter) ? next_adapter-- : next_plain++;
        if (only_adapters && !is_adapter(t.parameter))
            continue;
        draw_job job = {.key = random_key(seed, RANDOM_INIT, number),
                        .deviation = (float)sqrt(first_variance(&t, table->block_count, scheme)),
                        .constant = is_gain && !table->family->gains_are_offsets,
                        .values = tensor_values(&t)};
        parallel_spans(context, t.rows * t.cols, 1, draw_span, &job);
    }
}

void model_initialize(orthic_context *context, const parameter_table *table, init_scheme scheme,
                      uint64_t seed) {
    initialize(context, table, scheme, seed, false);
}

void adapters_initialize(orthic_context *context, const parameter_table *table, uint64_t seed) {
    initialize(context, table, INIT_DION, seed, true);
}
