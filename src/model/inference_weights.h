/* A model that is only run: each linear layer's weight is packed once, in place of its plain
 * values. A row of any product then has the same bits among any other rows. */
#pragma once

#include "model/parameters.h"

/* The precision that this processor runs in place of `request`, which must not be float8. */
precision_kind inference_precision(const orthic_context *context, precision_kind request);

/* What packing needs beyond the plain weights. */
int64_t inference_weights_extra_bytes(const model_config *config);

/* For a frozen table in float32, without adapters. Afterwards only its vectors, its embedding and
 * its positions have meaningful `data`. */
orthic_status inference_weights_pack(orthic_context *context, parameter_table *table,
                                     precision_kind precision, orthic_error *error);
