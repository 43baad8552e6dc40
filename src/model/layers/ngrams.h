/* Hashed n-gram embeddings. Each n-gram that ends at a token, for n from 2 to ngram_order, has a
 * row of one table by its hash, and those rows are added to the token's embedding. */
#pragma once

#include "model/layers/layers.h"

/* These do nothing in a model without them. */
void ngrams_forward(const pass *p, float *stream);
void ngrams_backward(const pass *p);
