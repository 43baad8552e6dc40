#include "train/plan/plan_precision.h"

#include "files/text.h"
#include "linalg/newton_schulz.h"
#include "matmul/blocking.h"
#include "ops/head/sliced_loss.h"

/* Shares of the time that the linear layers take in float32. A smaller gain than the first does not
 * repay the conversions to 16-bit activations. */
#define WORTHWHILE_TIME 0.9
#define MUCH_FASTER_TIME 0.6

enum { LAYER_QKV, LAYER_OUT, LAYER_UP, LAYER_DOWN, LAYER_HEAD, LAYER_KINDS };
enum { PRODUCT_Y, PRODUCT_DX, PRODUCT_DW, PRODUCTS };

/* A linear layer as one of its products sees it, and how many such a micro-batch has. */
typedef struct {
    const char *name;
    int64_t rows, inputs, outputs;
    double count;
    bool is_quantized;
} layer_shape;

static layer_shape layer_shape_of(const trainer *t, int kind) {
    const model_config *c = &t->model.config;
    const block_layers *block = t->parameters.blocks;
    const int64_t rows = trainer_rows(t, trainer_micro_batch_size(t)),
                  experts = max_i64(c->n_expert, 1),
                  expert_rows = size_mul(rows, max_i64(c->n_active_expert, 1)) / experts,
                  head_rows = head_loss_chunk_rows(rows, c->vocab_size);
    const double blocks = (double)c->n_layer;
    const struct {
        const char *name;
        const model_parameter *weight;
        int64_t rows;
        double count;
    } layers[LAYER_KINDS] = {
        {"qkv", block->qkv.weight, rows, blocks},
        {"out", block->attention_out.weight, rows, blocks},
        {"up", block->up.weight, expert_rows, blocks * (double)experts},
        {"down", block->down.weight, expert_rows, blocks * (double)experts},
        {"head", t->parameters.head.weight, head_rows, (double)rows / (double)head_rows}};
    return (layer_shape){.name = layers[kind].name,
                         .rows = layers[kind].rows,
                         .inputs = layers[kind].weight->cols,
                         .outputs = layers[kind].weight->rows,
                         .count = layers[kind].count,
                         .is_quantized = layers[kind].weight->bits > 0};
}

/* Frozen weights have no gradient, and a sampled head has no product for either. This is not
 * head_is_sampled, since a run in float32 also asks what `auto` would take. */
static int product_count(const trainer *t, int kind) {
    const model_config *c = &t->model.config;
    if (kind == LAYER_HEAD && (c->lora.rank > 0 || c->samples_trained_head))
        return PRODUCT_DX;
    return c->lora.rank > 0 ? PRODUCT_DW : PRODUCTS;
}

static bool is_in_16_bits(int kind, int product) {
    return kind == LAYER_HEAD && product == PRODUCT_DX;
}

/* A product's time with `auto`, divided by its time in float32. A gated layer computes y in two
 * halves. */
static double product_time(const trainer *t, int kind, int product) {
    const layer_shape l = layer_shape_of(t, kind);
    const int halves = kind == LAYER_UP && t->model.config.family->is_gated ? 2 : 1;
    const int64_t rows = rows_for_auto(l.rows, l.is_quantized);
    const int64_t sides[PRODUCTS][3] = {[PRODUCT_Y] = {rows, l.outputs / halves, l.inputs},
                                        [PRODUCT_DX] = {rows, l.inputs, l.outputs},
                                        [PRODUCT_DW] = {l.outputs, l.inputs, l.rows}},
                  *s = sides[product];
    return is_in_16_bits(kind, product) ? 1 : fmin(1, int8_time(t->context, s[0], s[1], s[2]));
}

/* The same ratio over all linear layers. */
static double auto_time(const trainer *t) {
    double time = 0, work = 0;
    for (int kind = 0; kind < LAYER_KINDS; kind++) {
        const layer_shape l = layer_shape_of(t, kind);
        const double each = l.count * (double)l.rows * (double)l.inputs * (double)l.outputs;
        for (int product = 0; product < product_count(t, kind); product++)
            time += each * product_time(t, kind, product), work += each;
    }
    return time / work;
}

bool auto_gains_much(const trainer *t) { return auto_time(t) < MUCH_FASTER_TIME; }

static operand_format product_format(const trainer *t, int kind, int product) {
    const layer_shape l = layer_shape_of(t, kind);
    if (is_in_16_bits(kind, product))
        return sixteen_bit_format(t->context, min_i64(l.rows, min_i64(l.inputs, l.outputs)));
    return t->model.config.precision == PRECISION_INT8 || product_time(t, kind, product) < 1
               ? FORMAT_INT8
               : FORMAT_FLOAT32;
}

static void describe_linear_layers(const trainer *t, remark_text *to) {
    static const char *const products[PRODUCTS] = {".y", ".dx", ".dW"};
    const microkernel *kernel = microkernel_of(t->context, FORMAT_INT8);
    TEXT_APPEND(to->text, "linear layers in int8 with %s%s", kernel->instructions,
                kernel->speedup <= 1 ? " (slower than float32)" : "");
    for (operand_format other = FORMAT_FLOAT32; other < FORMAT_INT8; other++)
        for (int i = 0, named = 0; i < LAYER_KINDS * PRODUCTS; i++) {
            if (i % PRODUCTS >= product_count(t, i / PRODUCTS) ||
                product_format(t, i / PRODUCTS, i % PRODUCTS) != other)
                continue;
            if (named++ == 0)
                TEXT_APPEND(to->text, ", %s for", format_name(other));
            TEXT_APPEND(to->text, " %s%s", layer_shape_of(t, i / PRODUCTS).name,
                        products[i % PRODUCTS]);
        }
    if (head_is_sampled(&t->model.config))
        TEXT_APPEND(to->text, ", head.dx%s",
                    t->model.config.lora.rank > 0 ? " sampled" : " and head.dW sampled");
}

void plan_precision(trainer *t) {
    model_config *c = &t->model.config;
    const orthic_algorithm algorithm = settings_algorithm(&t->state.settings);
    remark_text *to = &t->state.arithmetic;
    *to = (remark_text){""};
    if (!may_use_int8(c->precision))
        return;
    /* Sampling the head's gradient is known to keep the loss only in fine-tuning, and a small head
     * gains little by it. */
    c->samples_trained_head = t->state.settings.init.text[0] && c->vocab_size > SLICE_TOKENS;
    if (c->precision == PRECISION_AUTO && auto_time(t) > WORTHWHILE_TIME)
        c->precision = PRECISION_FP32;
    if (c->precision == PRECISION_FP32)
        TEXT_APPEND(to->text, "linear layers in float32, since int8 would gain nothing here");
    else
        describe_linear_layers(t, to);
    const operand_format attention =
        c->sequence_length < 2 * (int64_t)QUERY_BLOCK /* no whole block has keys before it */
            ? FORMAT_FLOAT32
            : attention_format(t->context, c->precision, model_head_dim(c));
    TEXT_APPEND(to->text, "; attention in %s", format_name(attention));
    if (c->lora.rank == 0 && algorithm != ORTHIC_ADAMW && algorithm != ORTHIC_LION &&
        algorithm != ORTHIC_DION) {
        const bool selects = algorithm == ORTHIC_DION2 || algorithm == ORTHIC_NORDION2;
        const double side = (double)c->model_dim * (selects ? t->state.settings.ortho_fraction : 1);
        TEXT_APPEND(to->text, "; Newton-Schulz in %s%s",
                    format_name(newton_schulz_format(t->context, (int64_t)ceil(side))),
                    newton_schulz_takes_int8(t->context, (int64_t)ceil(side)) ? " and int8" : "");
    }
    TEXT_APPEND(to->text, "; activations in %s",
                c->precision == PRECISION_FP32 ? "float32" : "bfloat16");
}
