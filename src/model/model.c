#include "model/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/parallel.h"
#include "base/random.h"
#include "ops/routing.h"

static orthic_status check_size(const char *key, int64_t size, int most, orthic_error *error) {
    if (size < 1 || size > most)
        return FAIL(error, ORTHIC_INVALID, "%s is %" PRId64 "; it must be from 1 to %d", key, size,
                    most);
    return ORTHIC_OK;
}

static orthic_status check_experts(const model_config *c, orthic_error *error) {
    if (c->n_expert == 0 && c->n_active_expert == 0)
        return ORTHIC_OK;
    if (c->n_active_expert < 1 || c->n_active_expert > c->n_expert)
        return FAIL(error, ORTHIC_INVALID,
                    "n_expert is %" PRId64 " and n_active_expert is %" PRId64
                    "; a mixture needs both, and from 1 to n_expert active",
                    c->n_expert, c->n_active_expert);
    TRY(check_size("n_expert", c->n_expert, MAX_EXPERTS, error));
    if (size_mul(c->n_layer * c->n_expert, model_hidden_dim(c) * c->model_dim) > INT64_MAX / 64)
        return FAIL(error, ORTHIC_INVALID,
                    "the experts are larger than any memory; lower n_expert");
    return ORTHIC_OK;
}

orthic_status model_config_check(const model_config *config, orthic_error *error) {
    TRY(check_size("vocab_size", config->vocab_size, MAX_VOCAB_SIZE, error));
    TRY(check_size("model_dim", config->model_dim, MAX_MODEL_DIM, error));
    TRY(check_size("n_layer", config->n_layer, MAX_LAYERS, error));
    TRY(check_size("n_head", config->n_head, MAX_MODEL_DIM, error));
    TRY(check_size("sequence_length", config->sequence_length, MAX_SEQUENCE_LENGTH, error));
    TRY(check_size("ffn_dim", model_hidden_dim(config), MAX_FFN_DIM, error));
    TRY(check_experts(config, error));
    if (config->model_dim % (2 * config->n_head) != 0)
        return FAIL(error, ORTHIC_INVALID,
                    "model_dim is %" PRId64 " and n_head is %" PRId64
                    ", but each head needs an even size; make model_dim a multiple of %" PRId64,
                    config->model_dim, config->n_head, 2 * config->n_head);
    return ORTHIC_OK;
}

bool model_has_same_tensors(const model_config *a, const model_config *b) {
    return a->vocab_size == b->vocab_size && a->model_dim == b->model_dim &&
           a->n_layer == b->n_layer && a->n_head == b->n_head && a->norm == b->norm &&
           model_hidden_dim(a) == model_hidden_dim(b) && a->n_expert == b->n_expert;
}

static model_tensor block_tensor_shape(const model_config *config, block_tensor tensor) {
    return (model_tensor){
        .rows = tensor == BLOCK_UP       ? model_hidden_dim(config)
                : tensor == BLOCK_ROUTER ? config->n_expert
                                         : config->model_dim,
        .cols = tensor == BLOCK_DOWN ? model_hidden_dim(config) : config->model_dim,
        .role = ROLE_MATRIX,
        .is_output = tensor == BLOCK_ATTENTION_OUT || tensor == BLOCK_DOWN,
    };
}

static int64_t copies_of(const model_config *config, block_tensor tensor) {
    if (config->n_expert == 0)
        return tensor != BLOCK_ROUTER;
    return tensor >= BLOCK_UP ? config->n_expert : 1;
}

static int64_t tensors_per_block(const model_config *config) {
    int64_t count = 0;
    for (block_tensor tensor = 0; tensor < BLOCK_TENSORS; tensor++)
        count += copies_of(config, tensor);
    return count;
}

int64_t model_block_offset(const model_config *config, int64_t layer, block_tensor tensor) {
    int64_t offset = config->vocab_size * config->model_dim;
    for (block_tensor other = 0; other < BLOCK_TENSORS; other++) {
        model_tensor shape = block_tensor_shape(config, other);
        offset += (layer + (other < tensor)) * copies_of(config, other) * shape.rows * shape.cols;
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
    return 2 + tensors_per_block(config) * config->n_layer;
}

model_tensor model_tensor_at(const model_config *config, int64_t index) {
    static const char *const names[BLOCK_TENSORS] = {
        "attn.c_q", "attn.c_k", "attn.c_v", "attn.c_proj", "router", "c_fc", "c_proj"};
    if (index == 0)
        return (model_tensor){"transformer.wte.weight", config->vocab_size,
                              config->model_dim,        0,
                              ROLE_EMBEDDING,           false};
    if (index == model_tensor_count(config) - 1)
        return (model_tensor){"lm_head.weight",          config->vocab_size, config->model_dim,
                              model_head_offset(config), ROLE_HEAD,          true};
    const int64_t layer = (index - 1) / tensors_per_block(config);
    int64_t copy = (index - 1) % tensors_per_block(config);
    block_tensor which = 0;
    for (; which < BLOCK_DOWN && copy >= copies_of(config, which); which++)
        copy -= copies_of(config, which);
    model_tensor tensor = block_tensor_shape(config, which);
    tensor.offset = model_block_offset(config, layer, which) + copy * tensor.rows * tensor.cols;
    char owner[28] = "mlp.";
    if (which >= BLOCK_UP && config->n_expert > 0)
        snprintf(owner, sizeof owner, "mlp.experts.%d.", (int)copy);
    snprintf(tensor.name, sizeof tensor.name, "transformer.h.%u.%s%s.weight", (unsigned short)layer,
             which < BLOCK_ROUTER ? "" : owner, names[which]);
    return tensor;
}

double model_flops_per_token(const model_config *config) {
    const int64_t idle = config->n_layer * (config->n_expert - config->n_active_expert) * 2 *
                         model_hidden_dim(config);
    const double weights =
        (double)(model_parameter_count(config) - (config->vocab_size + idle) * config->model_dim);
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
