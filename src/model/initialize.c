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

static bool is_post_norm(module_kind module) {
    return module == MODULE_ATTENTION_POST_NORM || module == MODULE_FEED_FORWARD_POST_NORM;
}

/* A post-norm would blow up whatever follows zeros, so there it is the gain that starts at zero. */
static float first_constant(const model_tensor *t, const model_family *family, init_scheme scheme) {
    if (t->role != ROLE_VECTOR || t->parameter->kind != PARAMETER_WEIGHT ||
        is_conv_module(t->module))
        return 0;
    const float gain = scheme == INIT_ZERO_OUTPUT && is_post_norm(t->module) ? 0 : 1;
    return family->gains_are_offsets ? gain - 1 : gain;
}

static double first_variance(const model_tensor *t, const parameter_table *table,
                             init_scheme scheme) {
    /* PEFT's variance for A. With B at zero, an adapter starts without effect. */
    if (t->parameter->kind == PARAMETER_LORA_A)
        return 1 / (3 * (double)t->cols);
    if (t->parameter->kind == PARAMETER_LORA_B)
        return 0;
    /* A row that training never meets then adds nothing. */
    if (t->module == MODULE_NGRAMS || t->module == MODULE_VALUE_EMBEDDINGS)
        return 0;
    const bool writes_stream = t->module == MODULE_ATTENTION_OUT || t->module == MODULE_DOWN ||
                               t->module == MODULE_EXPERT_DOWN;
    const bool is_output =
        t->module == MODULE_HEAD || (writes_stream && !table->blocks->attention_post_norm.gain);
    if (t->role == ROLE_VECTOR || (scheme == INIT_ZERO_OUTPUT && is_output))
        return 0;
    if (scheme == INIT_GPT2)
        return 0.02 * 0.02 / (writes_stream ? 2 * (double)table->block_count : 1);
    return t->role == ROLE_EMBEDDING ? 1
                                     : fmin(1, (double)t->rows / (double)t->cols) / (double)t->cols;
}

static void initialize(orthic_context *context, const parameter_table *table, init_scheme scheme,
                       uint64_t seed, bool only_adapters) {
    /* Adapters are numbered down from the end, so that they leave the other draws as they are. */
    uint64_t next_plain = 0, next_adapter = UINT64_MAX;
    for (int64_t i = 0; i < table->tensor_count; i++) {
        const model_tensor t = model_tensor_at(table, i);
        const uint64_t number = is_adapter(t.parameter) ? next_adapter-- : next_plain++;
        if (only_adapters && !is_adapter(t.parameter))
            continue;
        draw_job job = {.key = random_key(seed, RANDOM_INIT, number),
                        .deviation = (float)sqrt(first_variance(&t, table, scheme)),
                        .constant = first_constant(&t, table->family, scheme),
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
