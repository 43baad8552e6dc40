/* A model's own weights, without adapters, in safetensors as its family names them. */
#pragma once

#include "files/safetensors.h"
#include "model/parameters.h"

/* From one file or several, tensor by tensor. `fingerprint` may be NULL. It follows from the values
 * alone, however the files or the table hold them. Stored adapters depend on it. */
orthic_status weights_read(orthic_context *context, const char *folder,
                           const parameter_table *parameters, uint64_t *fingerprint,
                           orthic_error *error);

/* They must be float32. */
orthic_status weights_save(const char *folder, const parameter_table *parameters,
                           orthic_error *error);
