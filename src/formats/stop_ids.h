/* The ids at which generation stops: eos_token_id in generation_config.json, or else in
 * config.json. Below, `config` may be NULL, and `generation` has no data if that file is absent. */
#pragma once

#include "files/document.h"

/* Gives a new reference to an array of integers. */
orthic_status stop_ids_read(const json_t *config, const byte_buffer *generation, json_t **ids,
                            orthic_error *error);
bool stop_ids_have(const json_t *ids, int32_t id);

/* Makes both stop at `id` too, and leaves one that does as it is. */
orthic_status stop_ids_add(json_t *config, byte_buffer *generation, int32_t id,
                           orthic_error *error);

/* For a folder without config.json: makes `generation` exist, with that file's ids. */
orthic_status stop_ids_move(const json_t *config, byte_buffer *generation, orthic_error *error);
