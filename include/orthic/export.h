/* Shipping a trained model, in liborthic-train. base.h has the conventions. */
#ifndef ORTHIC_EXPORT_H
#define ORTHIC_EXPORT_H

#include "orthic/train.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t struct_size;
    const char *type; /* of GGUF's matrices: "f16", "bf16", "q8_0" or "q4_0"; NULL is the first */
    const char *base; /* as for orthic_model_open_adapter */
    int32_t threads;  /* as in a context */
    bool overwrite;   /* an `out` that exists */
} orthic_export_options;

static inline orthic_export_options orthic_export_defaults(void) {
    orthic_export_options options = {sizeof options, NULL, NULL, 0, false};
    return options;
}

/* Writes the model at `path`, as for orthic_model_open, with any adapter merged into it. An `out`
 * that ends in .gguf becomes such a file, with a Modelfile for Ollama beside it; any other becomes
 * a Hugging Face folder. It appears whole or not at all. `options` and `callbacks` may be NULL. */
ORTHIC_API orthic_status orthic_export(const char *path, const char *out,
                                       const orthic_export_options *options,
                                       const orthic_callbacks *callbacks, orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
