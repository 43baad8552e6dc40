/* The frozen model under adapters, whose matrices may be held in fewer bits. */
#pragma once

#include "model/parameters.h"

/* Freezes all but the adapters, before the table has memory. Vectors, positions and routers stay
 * float32, and the embedding and the head take no fewer than 8 bits. */
void base_weights_freeze(parameter_table *table, weight_storage storage);

/* Rounds float32 rows into a parameter, from row `first` of its whole stack on. */
void parameter_store_rows(orthic_context *context, const model_parameter *p, int64_t first,
                          int64_t count, const float *values);
