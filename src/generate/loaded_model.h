/* What an orthic_model holds. */
#pragma once

#include "data/chat/chat_format.h"
#include "generate/decoding.h"
#include "generate/text_codec.h"

struct orthic_model {
    orthic_context *context;
    model_description description;
    parameter_table parameters; /* all frozen */
    json_t *run_state;          /* of the run that made it, or NULL */
    bool has_template;          /* of its own; the description may get the default one */
    kv_cache cache;             /* between calls it keeps one sequence */
    text_codec codec;           /* these two are empty until they are needed */
    chat_format format;
};

/* The two steps of opening one, for a caller that needs the plain weights. Close the model after a
 * failure of the second. */
orthic_status model_open_description(const char *path, const orthic_model_options *options,
                                     orthic_model **model, path_text *folder, orthic_error *error);
/* `other_bytes` must be available beside them. */
orthic_status model_load_weights(orthic_model *model, const char *folder, int64_t other_bytes,
                                 orthic_error *error);

orthic_status model_check(const orthic_model *model, orthic_error *error);

/* These do nothing the second time. */
orthic_status model_open_codec(orthic_model *model, orthic_error *error);
orthic_status model_open_format(orthic_model *model, orthic_error *error);

/* A text among the settings of the run that made it, or "". */
const char *model_run_setting(const orthic_model *model, const char *key);
/* The date that its chat template writes: that of the run, or else today's. */
int64_t model_template_date(const orthic_model *model);

static inline decoder decoder_of(orthic_model *model) {
    return (decoder){.context = model->context,
                     .config = &model->description.config,
                     .parameters = &model->parameters,
                     .cache = &model->cache};
}

/* Refuses a transformer that the memory available cannot hold. */
orthic_status model_make_transformer(orthic_model *model, const transformer_request *request,
                                     transformer **net, orthic_error *error);
