/* Value embeddings: in each layer, a token's v gains a row of that layer's own table. */
#pragma once

#include "model/layers/layers.h"

/* After the qkv projection, and once d_qkv is complete. Both do nothing in a model without them. */
void value_embeddings_forward(const pass *p, int64_t layer);
void value_embeddings_backward(const pass *p, int64_t layer);
