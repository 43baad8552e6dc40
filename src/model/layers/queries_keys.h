/* What happens to q and k between their projection and attention: norms and the rotary embedding.
 */
#pragma once

#include "model/layers/layers.h"

/* Where attention reads q and k, for all rows of the batch. It has the stride of the saved qkv. */
matrix queries_keys_of(const pass *p, int64_t layer);

/* Works on the pass's rows of the saved qkv. */
void queries_keys_forward(const pass *p, int64_t layer);

/* Before either pass of attention. Where the norms have gains, only their input is saved, so this
 * applies the gains and the rotary embedding. */
void queries_keys_prepare(const pass *p, int64_t layer);

/* Takes d_qkv from before attention to after the projection, and writes the gains' gradients. */
void queries_keys_backward(const pass *p, int64_t layer);
