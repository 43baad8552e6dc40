/* A model's sizes and options as keys of GGUF, and the options that llama.cpp cannot compute. */
#pragma once

#include "formats/gguf/gguf_header.h"
#include "model/families/family.h"

/* Refuses a family or an option that llama.cpp lacks, naming it. */
orthic_status gguf_add_architecture(gguf_header *h, const model_config *config,
                                    orthic_error *error);

/* llama.cpp has no key for the scale of the scores. This factor on q gives ours. */
double gguf_query_factor(const model_config *config);
