/* Single keys of config.json, as a family's descriptor lists them. The object may be NULL. */
#pragma once

#include "files/document.h"
#include "model/families/family.h"

orthic_status config_key_read(const json_t *object, const config_key *key, model_config *config,
                              orthic_error *error);
orthic_status config_keys_read(const json_t *object, const config_key *keys, model_config *config,
                               orthic_error *error);

/* For a key that has no place in a model_config. A switch gives 0 or 1. */
orthic_status config_number_read(const json_t *object, const char *name, config_key_kind kind,
                                 double preset, double *number, orthic_error *error);

/* Refuses a value that is not listed. `keys` may be NULL. */
orthic_status config_keys_check_fixed(const json_t *object, const fixed_key *keys,
                                      orthic_error *error);

/* Returns nonzero without memory. */
int config_keys_write(json_t *object, const config_key *keys, const model_config *config);
