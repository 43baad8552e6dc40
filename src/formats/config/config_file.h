/* A model's config.json: with the keys that its family's descriptor lists. */
#pragma once

#include "formats/model_files.h"

/* Fills in all but the tokenizer. A file without the key `tokens` has TOKENS_IDS. */
orthic_status config_file_read(const char *path, model_description *model, orthic_error *error);

/* The file in `folder` that holds the weights or their index. It need not exist. */
orthic_status config_file_find_weights(const char *folder, path_text *name, orthic_error *error);

orthic_status config_file_write(const char *path, const model_description *model,
                                orthic_error *error);
