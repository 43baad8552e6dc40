/* Unicode's normal form C, as the package `tokenizers` gives it. */
#pragma once

#include "tokenizer/steps/text_part.h"

/* Rewrites what is not in that form. Bytes that are not UTF-8 stay. */
orthic_status nfc_rewrite(rewriter *w, byte_buffer *work, orthic_error *error);
