/* What both kinds of export work on. */
#pragma once

#include "formats/gguf/gguf_model.h"
#include "generate/loaded_model.h"
#include "orthic/export.h"

typedef struct {
    orthic_model *model; /* without its weights, so that a refusal comes early */
    path_text source;    /* the folder to read those from */
    model_description exported;
    const char *out;
    bool overwrite;
    gguf_type type;
    orthic_callbacks callbacks;
    bool has_go_template; /* a result: the Modelfile has one, with the run's system prompt */
} export_job;
