/* The tokenizers that lie beside token shards. */
#pragma once

#include "data/data_files.h"

/* Each shard's is the nearest in its folder or those above, up to the list's. If `tokenizer` is
 * empty it receives the first. All must be the same. */
orthic_status shard_tokenizers_read(const data_files *list, const text_rules *rules,
                                    tokenizer_files *tokenizer, orthic_error *error);
