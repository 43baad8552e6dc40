/* The tokenizers that lie beside token shards. */
#pragma once

#include "data/data_files.h"

/* Each shard's is the nearest in its folder or those above, up to the list's. If `tokenizer` is
 * empty it receives the first. All must have the same vocabulary. The end-of-text tokens of those
 * that it did not receive are appended to `ends`, as int32_t, unless that is NULL. */
orthic_status shard_tokenizers_read(const data_files *list, const text_rules *rules,
                                    tokenizer_files *tokenizer, byte_buffer *ends,
                                    orthic_error *error);
