/* Between text and a model's tokens, whichever kind they are. */
#pragma once

#include "files/text.h"
#include "formats/model_files.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    const model_description *model;
    int64_t vocab_size; /* of the tokens that stand for something */
    text_tokenizer opened;
    json_t *stop_ids;        /* an array */
    tokenizer_memory memory; /* for decoding */
    byte_buffer bytes;       /* of one token */
} text_codec;

/* Close it after a failure too. */
orthic_status codec_open(const model_description *model, text_codec *codec, orthic_error *error);
void codec_close(text_codec *codec);

/* Appends at least one id, as int32_t. `prompt` has a closing zero after its `count` bytes. */
orthic_status codec_read_prompt(const text_codec *codec, tokenizer_memory *memory,
                                const char *prompt, int64_t count, byte_buffer *ids,
                                orthic_error *error);

bool codec_ends_text(const text_codec *codec, int32_t token);

/* NULL for a model whose tokens are bytes or bare ids. */
static inline const text_tokenizer *codec_tokenizer(const text_codec *codec) {
    return codec->opened.size > 0 ? &codec->opened : NULL;
}

/* The bytes that each of the model's tokens has within a text, 0 for a special one; to be freed.
 * Leaves `lengths` NULL if the tokens are only ids. */
orthic_status codec_measure_tokens(text_codec *codec, int32_t **lengths, orthic_error *error);

/* One text that is being written. Start from {0}; `decoder.continues` may be set. */
typedef struct {
    decoder_state decoder;
    utf8_filter filter;
} codec_stream;
void codec_stream_free(codec_stream *stream);

/* Appends the whole characters that the token completes. NO_TOKEN ends the text, and appends any
 * that were held back. */
orthic_status codec_append(text_codec *codec, int32_t token, codec_stream *stream,
                           byte_buffer *text, orthic_error *error);
