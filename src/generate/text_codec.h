/* Between text and a model's tokens, whichever kind they are. */
#pragma once

#include "files/text.h"
#include "formats/model_files.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    const model_description *model;
    int64_t vocab_size; /* of the tokens that stand for something */
    text_tokenizer opened;
    json_t *stop_ids; /* an array */
    utf8_filter filter;
    byte_buffer bytes, text;
} text_codec;

/* Close it after a failure too. */
orthic_status codec_open(const model_description *model, text_codec *codec, orthic_error *error);
void codec_close(text_codec *codec);

/* Appends at least one id, as int32_t. */
orthic_status codec_read_prompt(const text_codec *codec, const char *prompt, byte_buffer *ids,
                                orthic_error *error);

bool codec_ends_text(const text_codec *codec, int32_t token);

/* Puts the whole characters that the token completes into codec->text. */
void codec_write(text_codec *codec, int32_t token);
