/* Orthic's own, for pretraining on a CPU: Dion's GPT with the parts that add the most for the
 * fewest operations. They are hashed n-gram embeddings, value embeddings, short convolutions, and
 * windows of attention. */
#include "model/families/dion_parts.h"

static const config_key keys[] = {
    DION_SIZE_KEYS,
    CONFIG_KEY("ngram_order", ngram_order, KEY_COUNT, 0),
    CONFIG_KEY("ngram_rows", ngram_rows, KEY_COUNT, 0),
    CONFIG_KEY("value_embeddings", value_embeddings, KEY_SWITCH, false),
    CONFIG_KEY("conv_kernel_size", conv_kernel_size, KEY_COUNT, 0),
    CONFIG_KEY("sliding_window", sliding_window, KEY_COUNT_OR_NULL, 0),
    {0},
};

const model_family orthic_family = {
    .name = "orthic",
    DION_LAYERS,
    .allows = ALLOWS_NORM | ALLOWS_NGRAMS | ALLOWS_VALUE_EMBEDDINGS | ALLOWS_CONVOLUTION |
              ALLOWS_WINDOW | ALLOWS_WINDOW_PATTERN,
    .config_file = {.keys = keys},
    .tensors = {.blocks = "transformer.h",
                .modules = {DION_MODULES, [MODULE_NGRAMS] = "transformer.ngrams",
                            [MODULE_VALUE_EMBEDDINGS] = "transformer.value_embeddings",
                            [MODULE_ATTENTION_CONV] = "attn.conv",
                            [MODULE_FEED_FORWARD_CONV] = "mlp.conv"}},
};
