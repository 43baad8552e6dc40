/* Between text and a model's tokens, whichever kind they are. */
#pragma once

#include "files/text.h"
#include "formats/model_files.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    const model_description *model;
    int64_t vocab_size; /* of the tokens that stand for something */
    text_tokenizer opened;
    json_t *stop_ids;  /* an array */
    byte_buffer bytes; /* of one token */
} text_codec;

/* Close it after a failure too. */
orthic_status codec_open(const model_description *model, text_codec *codec, orthic_error *error);
void codec_close(text_codec *codec);

/* Appends at least one id, as int32_t. `prompt` has a closing zero after its `count` bytes. */
orthic_status codec_read_prompt(const text_codec *codec, tokenizer_memory *memory,
                                const char *prompt, int64_t count, byte_buffer *ids,
                                orthic_error *error);

bool codec_ends_text(const text_codec *codec, int32_t token);

/* Puts the token's bytes into codec->bytes. They need not be whole characters. */
void codec_spell(text_codec *codec, int32_t token);

/* Appends the whole characters that the token completes. */
orthic_status codec_append(text_codec *codec, int32_t token, utf8_filter *filter, byte_buffer *text,
                           orthic_error *error);
