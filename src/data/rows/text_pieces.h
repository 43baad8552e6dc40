/* Cuts a plain text where that leaves its tokens as they are. */
#pragma once

#include "data/rows/source.h"
#include "tokenizer/tokenizer.h"

/* Start from one with its first two fields set. Without a tokenizer, any place will do. */
typedef struct {
    const text_tokenizer *tokenizer;
    bool keeps_words; /* those of GPT-2's pattern too, for a tokenizer without merges yet */
    tokenizer_memory memory;
    byte_buffer ids;
} text_cutter;

void text_cutter_free(text_cutter *cutter);

/* Moves the window up to its last such place into the piece; nothing if there is none. */
orthic_status text_take_piece(text_cutter *cutter, text_source *source, file_piece *piece,
                              orthic_error *error);
