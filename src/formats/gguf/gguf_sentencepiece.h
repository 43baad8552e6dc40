/* BPE over characters as llama.cpp's SentencePiece tokenizer, which has scores and no merges. */
#pragma once

#include "formats/gguf/gguf_header.h"
#include "tokenizer/tokenizer.h"

/* Adds the keys that only this kind has, or refuses with the cause alone. `adds_spaces` is as in
 * gguf_caveats. */
orthic_status gguf_add_sentencepiece(gguf_header *h, const text_tokenizer *t, int64_t vocab_size,
                                     bool *adds_spaces, orthic_error *error);

/* Whether the token is one such as <0x0A>. */
bool sentencepiece_is_byte(const bpe_model *model, int32_t id);
