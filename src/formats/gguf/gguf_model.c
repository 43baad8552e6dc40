#include "formats/gguf/gguf_model.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtypes/half.h"
#include "formats/gguf/gguf_architecture.h"
#include "model/tensors.h"

#define LARGEST_FLOAT16 65504.0f

static const struct {
    uint32_t tensor_code, file_code; /* ggml's for a tensor, and llama.cpp's for a whole file */
    int64_t block, block_bytes;
} types[] = {
    [GGUF_F16] = {.tensor_code = 1, .file_code = 1, .block = 1, .block_bytes = 2},
    [GGUF_BF16] = {.tensor_code = 30, .file_code = 32, .block = 1, .block_bytes = 2},
    [GGUF_Q8_0] = {.tensor_code = 8, .file_code = 7, .block = QUANTIZED_GROUP, .block_bytes = 34},
    [GGUF_Q4_0] = {.tensor_code = 2, .file_code = 2, .block = QUANTIZED_GROUP, .block_bytes = 18},
    [GGUF_F32] = {.tensor_code = 0, .file_code = 0, .block = 1, .block_bytes = 4},
};

static const char *const module_names[MODULE_COUNT] = {
    [MODULE_EMBEDDING] = "token_embd",
    [MODULE_POSITIONS] = "position_embd",
    [MODULE_ATTENTION_NORM] = "attn_norm",
    [MODULE_Q] = "attn_q",
    [MODULE_K] = "attn_k",
    [MODULE_V] = "attn_v",
    [MODULE_Q_NORM] = "attn_q_norm",
    [MODULE_K_NORM] = "attn_k_norm",
    [MODULE_ATTENTION_OUT] = "attn_output",
    [MODULE_ATTENTION_POST_NORM] = "post_attention_norm",
    [MODULE_FEED_FORWARD_NORM] = "ffn_norm",
    [MODULE_GATE] = "ffn_gate",
    [MODULE_UP] = "ffn_up",
    [MODULE_DOWN] = "ffn_down",
    [MODULE_ROUTER] = "ffn_gate_inp",
    [MODULE_EXPERT_GATE] = "ffn_gate_exps",
    [MODULE_EXPERT_UP] = "ffn_up_exps",
    [MODULE_EXPERT_DOWN] = "ffn_down_exps",
    [MODULE_FEED_FORWARD_POST_NORM] = "post_ffw_norm",
    [MODULE_FINAL_NORM] = "output_norm",
    [MODULE_HEAD] = "output"};

orthic_status gguf_add_model(gguf_header *h, const model_config *c, gguf_type type,
                             orthic_error *error) {
    enum { QUANTIZATION_VERSION = 2 };
    TRY(gguf_add_architecture(h, c, error));
    gguf_add_count(h, "general", ".file_type", types[type].file_code);
    gguf_add_count(h, "general", ".quantization_version", QUANTIZATION_VERSION);
    return ORTHIC_OK;
}

typedef struct {
    char name[64];
    const float *values;   /* [rows, cols]; NULL if the file has no such tensor */
    int64_t rows, cols;    /* a vector is one column */
    int64_t experts, step; /* 0, or a stack of so many matrices that lie `step` values apart */
    bool is_vector;
    bool is_offset; /* of a gain, which is written as (1 + value) * factor */
    float factor;
    int64_t paired_head; /* 0, or the size of the heads whose halves are interleaved */
    gguf_type type;
} gguf_tensor;

typedef struct {
    const gguf_header *header;
    const kernel_table *kernels;
    const model_config *config;
    const parameter_table *parameters;
    gguf_type type;
    float *rope_factors; /* [head_dim / 2] */
    void *row;           /* room for the widest one */
} gguf_writer;

static int64_t row_bytes(const gguf_tensor *t) {
    return t->cols / types[t->type].block * types[t->type].block_bytes;
}

/* The head loses the most by rounding, so it takes no fewer than 8 bits. */
static gguf_type type_of(const model_tensor *t, gguf_type asked) {
    if (t->role == ROLE_VECTOR || t->module == MODULE_POSITIONS || t->module == MODULE_ROUTER)
        return GGUF_F32;
    if (t->cols % types[asked].block != 0)
        return GGUF_F16;
    return asked == GGUF_Q4_0 && t->role == ROLE_HEAD ? GGUF_Q8_0 : asked;
}

/* The table's tensors, and after them the factors of a scaled rotary embedding. */
static gguf_tensor tensor_at(const gguf_writer *w, int64_t index) {
    const model_config *c = w->config;
    if (index == w->parameters->tensor_count)
        return (gguf_tensor){
            .name = "rope_freqs.weight",
            .values = c->rope.factor && c->rope.scaling == ROPE_LLAMA3 ? w->rope_factors : NULL,
            .rows = model_head_dim(c) / 2,
            .cols = 1,
            .is_vector = true,
            .type = GGUF_F32};
    const model_tensor t = model_tensor_at(w->parameters, index);
    const bool is_qk = t.module == MODULE_Q || t.module == MODULE_K,
               is_joined = c->family->tensors.joins_qkv && (is_qk || t.module == MODULE_V);
    const int64_t step = t.parameter->rows * t.cols;
    const bool is_in_earlier_tensor = (is_joined && t.module != MODULE_Q) || t.start >= step;
    gguf_tensor made = {
        .values = is_in_earlier_tensor ? NULL : tensor_values(&t),
        .rows = is_joined ? t.parameter->rows : t.rows,
        .cols = t.cols,
        .experts = is_expert_module(t.module) ? t.parameter->stack : 0,
        .step = step,
        .is_vector = t.role == ROLE_VECTOR,
        .is_offset = t.role == ROLE_VECTOR && t.parameter->kind == PARAMETER_WEIGHT &&
                     c->family->gains_are_offsets,
        .factor = t.module == MODULE_Q_NORM ? (float)gguf_query_factor(c) : 1,
        .paired_head = is_qk && c->family->gguf.pairs_neighbours ? model_head_dim(c) : 0,
        .type = type_of(&t, w->type)};
    char block[16] = "";
    if (t.parameter->layer != NO_LAYER)
        snprintf(block, sizeof block, "blk.%u.", (unsigned short)t.parameter->layer);
    snprintf(made.name, sizeof made.name, "%s%s.%s", block,
             is_joined ? "attn_qkv" : module_names[t.module], parameter_suffix(t.parameter->kind));
    return made;
}

/* Unlike our own groups of 8 bits it never has the code -128, which llama.cpp cannot negate. */
static void quantize_q8_0(const kernel_table *kernels, const float *x, int64_t count, char *to) {
    for (; count > 0; count -= QUANTIZED_GROUP) {
        const float scale = kernels->largest_magnitude(x, QUANTIZED_GROUP) / 127,
                    factor = scale > 0x1p-100f ? 1 / scale : 0;
        memcpy(to, &(uint16_t){float_to_float16(scale)}, sizeof(uint16_t));
        to += sizeof(uint16_t);
        for (int i = 0; i < QUANTIZED_GROUP; i++, x++)
            *to++ = (char)(int8_t)(*x * factor + copysignf(0.5f, *x));
    }
}

static int64_t row_count(const gguf_tensor *t) { return max_i64(1, t->experts) * t->rows; }

static const float *row_at(const gguf_tensor *t, int64_t row) {
    const int64_t head = t->paired_head, within = head ? row % head : 0,
                  source = row % t->rows - within + within / 2 + within % 2 * (head / 2);
    return t->values + row / t->rows * t->step + source * t->cols;
}

static void write_tensor(const gguf_writer *w, const gguf_tensor *t, FILE *stream) {
    for (int64_t row = 0; row < row_count(t); row++) {
        const float *values = row_at(t, row);
        if (t->is_offset) /* a vector, so the row is one float32 */
            values = memcpy(w->row, &(float){(1 + *values) * t->factor}, sizeof(float));
        else if (t->type == GGUF_Q8_0)
            quantize_q8_0(w->kernels, values, t->cols, w->row);
        else if (t->type == GGUF_Q4_0)
            w->kernels->quantize_groups(4, values, t->cols, w->row);
        else if (t->type != GGUF_F32)
            w->kernels->to_half(t->type == GGUF_F16 ? ORTHIC_FLOAT16 : ORTHIC_BFLOAT16, values,
                                w->row, t->cols);
        fwrite(t->type == GGUF_F32 ? values : w->row, 1, (size_t)row_bytes(t), stream);
    }
    gguf_write_padding(row_count(t) * row_bytes(t), stream);
}

static void write_file(FILE *stream, const void *argument) {
    const gguf_writer *w = argument;
    gguf_header_write(w->header, stream);
    for (int64_t i = 0; i <= w->parameters->tensor_count && !ferror(stream); i++) {
        const gguf_tensor t = tensor_at(w, i);
        if (t.values)
            write_tensor(w, &t, stream);
    }
}

static orthic_status check_range(const gguf_writer *w, const gguf_tensor *t, const float *values,
                                 orthic_error *error) {
    const float largest = w->kernels->largest_magnitude(values, t->rows * t->cols);
    if (!isfinite(largest))
        return FAIL(error, ORTHIC_NOT_FINITE, "%s has a NaN or an infinity", t->name);
    if (largest > LARGEST_FLOAT16 && t->type != GGUF_F32 && t->type != GGUF_BF16)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s has a weight of %g, beyond float16's range; use the type bf16", t->name,
                    (double)largest);
    return ORTHIC_OK;
}

static orthic_status list_tensors(const gguf_writer *w, gguf_header *h, int64_t *unquantized,
                                  orthic_error *error) {
    for (int64_t i = 0, offset = 0; i <= w->parameters->tensor_count; i++) {
        const gguf_tensor t = tensor_at(w, i);
        if (!t.values)
            continue;
        for (int64_t expert = 0; expert < max_i64(1, t.experts); expert++)
            TRY(check_range(w, &t, t.values + expert * t.step, error));
        const int64_t shape[] = {t.is_vector ? t.rows : t.cols, t.rows, t.experts};
        gguf_add_tensor(h, t.name,
                        t.is_vector ? 1
                        : t.experts ? 3
                                    : 2,
                        shape, types[t.type].tensor_code, offset);
        offset += round_up(row_count(&t) * row_bytes(&t), GGUF_ALIGNMENT);
        *unquantized += t.type == GGUF_F16 && w->type != GGUF_F16;
    }
    return h->lacks_memory ? FAIL(error, ORTHIC_NO_MEMORY, "no memory to write GGUF") : ORTHIC_OK;
}

orthic_status gguf_stage(const char *path, gguf_header *h, const orthic_context *context,
                         const model_config *c, const parameter_table *parameters, gguf_type type,
                         int64_t *unquantized, staged_file *file, orthic_error *error) {
    const int64_t pairs = model_head_dim(c) / 2,
                  widest = max_i64(c->model_dim, max_i64(model_hidden_dim(c), model_q_dim(c)));
    float *memory = calloc((size_t)(pairs + widest), sizeof *memory);
    if (!memory)
        return OUT_OF_MEMORY(error, widest * (int64_t)sizeof *memory, "a row of GGUF");
    const gguf_writer w = {.header = h,
                           .kernels = kernels_of(context),
                           .config = c,
                           .parameters = parameters,
                           .type = type,
                           .rope_factors = memory,
                           .row = memory + pairs};
    const rotary_speeds scaled = model_rope(c), plain = {.theta = scaled.theta};
    for (int64_t j = 0; scaled.factor && j < pairs; j++)
        w.rope_factors[j] =
            (float)(rotary_speed(&plain, j, 2 * pairs) / rotary_speed(&scaled, j, 2 * pairs));
    *unquantized = 0;
    orthic_status status = list_tensors(&w, h, unquantized, error);
    if (status == ORTHIC_OK)
        status = file_stage(path, write_file, &w, file, error);
    free(memory);
    return status;
}
