/* Copies of the linear layers' weights, converted and packed ahead of their products. They save
 * time where a weight serves several batches, and change no bit of any result. */
#pragma once

#include "model/parameters.h"

typedef struct {
    const model_config *config;
    bool of_trainable;    /* also copies trainable weights, and not only frozen ones */
    bool selects_outputs; /* the batches have output_rows */
} packing_request;

/* Whether copies of the trainable weights repay their memory, if each update is followed by
 * `batches` batches of `rows` rows. */
bool packing_pays(const model_config *config, int64_t batches, int64_t rows);

int64_t packed_weights_bytes(orthic_context *context, const parameter_table *table,
                             packing_request request);

/* Gives the table the memory for them. Pack before the next pass. */
orthic_status packed_weights_allocate(orthic_context *context, parameter_table *table,
                                      packing_request request, orthic_error *error);

/* With the same request, whenever weights have changed. A frozen one is packed the first time only.
 * Nothing happens if the table has no memory for copies. */
void packed_weights_update(orthic_context *context, parameter_table *table,
                           packing_request request);

/* Makes the forward passes read the copies that there are, whatever their rows and precision. */
void packed_weights_require(const parameter_table *table);
