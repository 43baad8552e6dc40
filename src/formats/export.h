/* What a saved model must say for transformers to use it as it was trained. */
#pragma once

#include "formats/model_files.h"

/* A copy of `model` that stops at the token that training puts between documents, and whose
 * tokenizer transformers reads as we do. Free it after a failure too. */
orthic_status export_description(const model_description *model, model_description *exported,
                                 orthic_error *error);
