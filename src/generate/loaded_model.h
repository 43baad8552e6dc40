/* What an orthic_model holds. */
#pragma once

#include "formats/model_files.h"
#include "model/transformer.h"
#include "orthic/train.h"

struct orthic_model {
    orthic_context *context;
    model_description description;
    float *weights;
};

orthic_status model_check(const orthic_model *model, orthic_error *error);

/* Refuses a transformer that the memory available cannot hold. */
orthic_status model_make_transformer(orthic_model *model, const model_config *config, int64_t batch,
                                     transformer_use use, transformer **net, orthic_error *error);
