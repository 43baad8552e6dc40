/* A folder that receives a tokenizer, alone or beside its shards. */
#pragma once

#include "orthic/train.h"
#include "tokenizer/tokenizer_files.h"

/* Refuses one that holds shards, a model or a run; or a tokenizer other than `own`, unless that is
 * empty. */
orthic_status tokenizer_folder_check(const char *out, const tokenizer_files *own,
                                     orthic_error *error);

orthic_status tokenizer_folder_write(const char *out, const tokenizer_files *own,
                                     const orthic_callbacks *callbacks, orthic_error *error);
