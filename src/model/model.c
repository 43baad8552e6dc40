#include "model/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/parallel.h"
#include "base/random.h"

static orthic_status check_size(const char *key, int64_t size, int most, orthic_error *error) {
    if (size < 1 || size > most)
        return FAIL(error, ORTHIC_INVALID, "%s is %" PRId64 "; it must be from 1 to %d", key, size,
                    most);
    return ORTHIC_OK;
}

orthic_status model_config_check(const model_config *config, orthic_error *error) {
    TRY(check_size("vocab_size", config->vocab_size, MAX_VOCAB_SIZE, error));
    TRY(check_size("model_dim", config->model_dim, MAX_MODEL_DIM, error));
    TRY(check_size("n_layer", config->n_layer, MAX_LAYERS, error));
    TRY(check_size("n_head", config->n_head, MAX_MODEL_DIM, error));
    TRY(check_size("sequence_length", config->sequence_length, MAX_SEQUENCE_LENGTH, error));
    if (config->model_dim % (2 * config->n_head) != 0)
        return FAIL(error, ORTHIC_INVALID,
                    "model_dim is %" PRId64 " and n_head is %" PRId64
                    ", but each head needs an even size; make model_dim a multiple of %" PRId64,
                    config->model_dim, config->n_head, 2 * config->n_head);
    return ORTHIC_OK;
}

static model_tensor block_tensor_shape(const model_config *config, block_tensor tensor) {
    return (model_tensor){
        .rows = tensor == BLOCK_UP ? model_hidden_dim(config) : config->model_dim,
        .cols = tensor == BLOCK_DOWN ? model_hidden_dim(config) : config->model_dim,
        .role = ROLE_MATRIX,
        .is_output = tensor == BLOCK_ATTENTION_OUT || tensor == BLOCK_DOWN,
    };
}

int64_t model_block_offset(const model_config *config, int64_t layer, block_tensor tensor) {
    int64_t offset = config->vocab_size * config->model_dim;
    for (block_tensor other = 0; other < BLOCK_TENSORS; other++) {
        model_tensor shape = block_tensor_shape(config, other);
        offset += (layer + (other < tensor)) * shape.rows * shape.cols;
    }
    return offset;
}

int64_t model_head_offset(const model_config *config) {
    return model_block_offset(config, config->n_layer, BLOCK_Q);
}

int64_t model_parameter_count(const model_config *config) {
    return model_head_offset(config) + config->vocab_size * config->model_dim;
}

int64_t model_tensor_count(const model_config *config) {
    return 2 + BLOCK_TENSORS * config->n_layer;
}

model_tensor model_tensor_at(const model_config *config, int64_t index) {
    static const char *const names[BLOCK_TENSORS] = {"attn.c_q",    "attn.c_k", "attn.c_v",
                                                     "attn.c_proj", "mlp.c_fc", "mlp.c_proj"};
    if (index == 0)
        return (model_tensor){"transformer.wte.weight", config->vocab_size,
                              config->model_dim,        0,
                              ROLE_EMBEDDING,           false};
    if (index == model_tensor_count(config) - 1)
        return (model_tensor){"lm_head.weight",          config->vocab_size, config->model_dim,
                              model_head_offset(config), ROLE_HEAD,          true};
    int64_t layer = (index - 1) / BLOCK_TENSORS;
    block_tensor which = (block_tensor)((index - 1) % BLOCK_TENSORS);
    model_tensor tensor = block_tensor_shape(config, which);
    tensor.offset = model_block_offset(config, layer, which);
    snprintf(tensor.name, sizeof tensor.name, "transformer.h.%" PRId64 ".%s.weight", layer,
             names[which]);
    return tensor;
}

double model_flops_per_token(const model_config *config) {
    double weights =
        (double)(model_parameter_count(config) - config->vocab_size * config->model_dim);
    return 6 * weights +
           12.0 * (double)(config->n_layer * config->model_dim * config->sequence_length);
}

typedef struct {
    uint64_t key;
    float deviation;
    float *values;
} draw_job;

static void draw_span(void *argument, int64_t first, int64_t end) {
    const draw_job *job = argument;
    if (job->deviation == 0)
        memset(job->values + first, 0, (size_t)(end - first) * sizeof(float));
    else
        random_normal(job->key, first, end - first, job->deviation, job->values + first);
}

void model_initialize(orthic_context *context, const model_config *config, init_scheme scheme,
                      uint64_t seed, float *weights) {
    for (int64_t i = 0; i < model_tensor_count(config); i++) {
        model_tensor tensor = model_tensor_at(config, i);
        double variance = fmin(1, (double)tensor.rows / (double)tensor.cols) / (double)tensor.cols;
        if (tensor.role == ROLE_EMBEDDING)
            variance = 1;
        if (tensor.is_output && scheme == INIT_ZERO_OUTPUT)
            variance = 0;
        draw_job job = {random_key(seed, RANDOM_INIT, (uint64_t)i), (float)sqrt(variance),
                        weights + tensor.offset};
        parallel_spans(context, tensor.rows * tensor.cols, 1, draw_span, &job);
    }
}
