/* The keys of config.json that say which layers have a window, and which the rotary embedding. */
#pragma once

#include "formats/config/keys.h"

/* After the family's own keys. A model in which no layer has the window gets none. */
orthic_status layer_kinds_read(const json_t *document, model_config *config, orthic_error *error);

/* Returns nonzero without memory. */
int layer_kinds_write(json_t *document, const model_config *config);
