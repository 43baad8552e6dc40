/* A tokenizer, its chat templates and its stop tokens, as keys of GGUF. */
#pragma once

#include "formats/gguf/gguf_header.h"
#include "tokenizer/tokenizer.h"

enum { GGUF_STOP_KEYS = 3 }; /* eos, eot and eom */

typedef struct {
    const tokenizer_files *files;
    const text_tokenizer *opened;
    int64_t vocab_size;                        /* the model's */
    const char *chat_template, *tool_template; /* each may be NULL */
    /* Templates get the first as eos_token. Only GGUF_STOP_KEYS of them are stored. */
    const int32_t *stop_ids;
    int64_t stop_count;
} gguf_tokenizer;

/* Where llama.cpp gives other ids for some texts. */
typedef struct {
    bool lacks_nfc;
    bool adds_spaces; /* before a part of the text to which Metaspace adds none */
} gguf_caveats;

/* Refuses one for which llama.cpp would give other ids in any other way, and names the cause. */
orthic_status gguf_add_tokenizer(gguf_header *h, const gguf_tokenizer *t, gguf_caveats *caveats,
                                 orthic_error *error);
