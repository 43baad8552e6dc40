/* What an orthic_model holds. */
#pragma once

#include "formats/model_files.h"
#include "model/transformer.h"
#include "orthic/train.h"

struct orthic_model {
    orthic_context *context;
    model_description description;
    parameter_table parameters; /* all frozen */
    json_t *run_state;          /* of the run that made it, or NULL */
};

orthic_status model_check(const orthic_model *model, orthic_error *error);

/* Refuses a transformer that the memory available cannot hold beside `other_bytes`. */
orthic_status model_make_transformer(orthic_model *model, const transformer_request *request,
                                     int64_t other_bytes, transformer **net, orthic_error *error);
