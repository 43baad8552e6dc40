/* The rotary embedding in config.json. transformers 4 has rope_theta and rope_scaling, and 5 joins
 * them as rope_parameters. Both read the first form, so that is the one written. */
#pragma once

#include "formats/config/keys.h"

#define ORIGINAL_LENGTH_KEY "original_max_position_embeddings"

/* After the family's own keys. */
orthic_status rope_keys_read(const json_t *document, model_config *config, orthic_error *error);

/* Writes rope_scaling. Returns nonzero without memory. */
int rope_keys_write(json_t *document, const model_config *config);
