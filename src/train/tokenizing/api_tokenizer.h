/* What an orthic_tokenizer holds. */
#pragma once

#include "orthic/tokenizer.h"
#include "tokenizer/tokenizer.h"

struct orthic_tokenizer {
    tokenizer_files files;
    text_tokenizer opened;
    tokenizer_memory memory;
    byte_buffer ids, text;
};
