#include "generate/text_codec.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "data/corpus.h"
#include "formats/stop_ids.h"

orthic_status codec_open(const model_description *model, text_codec *codec, orthic_error *error) {
    *codec = (text_codec){.model = model, .vocab_size = model->config.vocab_size};
    if (model->tokens == TOKENS_TOKENIZER) {
        TRY(tokenizer_open(&model->tokenizer, &codec->opened, error));
        TRY(tokenizer_check_fits(&codec->opened, &model->tokenizer, codec->vocab_size, error));
        TRY(tokenizer_check_decoder(&codec->opened, error));
    }
    TRY(stop_ids_read(model->inherited, &model->tokenizer.texts[FILE_OF_GENERATION],
                      &codec->stop_ids, error));
    if (model->tokens != TOKENS_IDS)
        codec->vocab_size =
            min_i64(codec->vocab_size, codec->opened.size ? codec->opened.size : BYTE_VOCAB);
    return buffer_reserve(&codec->bytes, 16, error);
}

void codec_close(text_codec *codec) {
    tokenizer_close(&codec->opened);
    json_decref(codec->stop_ids);
    tokenizer_memory_free(&codec->memory);
    free(codec->bytes.data);
    *codec = (text_codec){0};
}

static orthic_status add_id(byte_buffer *ids, long long id, orthic_error *error) {
    return buffer_append(ids, &(int32_t){(int32_t)(id < 0 || id > INT32_MAX ? -1 : id)},
                         sizeof(int32_t), error);
}

static orthic_status read_numbers(const model_description *model, const char *prompt,
                                  byte_buffer *ids, orthic_error *error) {
    for (char *end; *(prompt += strspn(prompt, " \t\r\n,")); prompt = end) {
        const long long id = strtoll(prompt, &end, 10);
        if (end == prompt)
            return FAIL(error, ORTHIC_INVALID,
                        "the model has no " TOKENIZER_FILE
                        ", so the prompt must be token ids, as in "
                        "'464 3290'%s%s",
                        *model->unread_vocab.message ? ": " : "", model->unread_vocab.message);
        TRY(add_id(ids, id, error));
    }
    return ORTHIC_OK;
}

orthic_status codec_read_prompt(const text_codec *codec, tokenizer_memory *memory,
                                const char *prompt, int64_t count, byte_buffer *ids,
                                orthic_error *error) {
    const int64_t first = ids->count;
    const token_kind kind = codec->model->tokens;
    int32_t start = 0; /* of an empty prompt: as after a document, or a line */
    if (kind == TOKENS_TOKENIZER) {
        TRY(marks_append(&codec->opened.before, ids, error));
        TRY(tokenizer_encode(&codec->opened, memory, prompt, count, ids, error));
        if (codec->opened.end_of_text < codec->vocab_size)
            start = (int32_t)max_i64(0, codec->opened.end_of_text);
    } else if (kind == TOKENS_IDS) {
        TRY(read_numbers(codec->model, prompt, ids, error));
    } else {
        for (const char *end = prompt + count; prompt < end; prompt++)
            if (kind == TOKENS_RAW_BYTES || strncmp(prompt, "\r\n", 2) != 0)
                TRY(add_id(ids, (unsigned char)*prompt, error));
        start = codec->vocab_size > '\n' ? '\n' : 0;
    }
    if (ids->count == first)
        TRY(add_id(ids, start, error));
    for (int64_t at = first; at < ids->count; at += sizeof(int32_t)) {
        const int32_t id = *(const int32_t *)(ids->data + at);
        if (id < 0 || id >= codec->vocab_size)
            return FAIL(error, ORTHIC_INVALID,
                        "the prompt has token %" PRId32
                        ", outside the vocabulary: vocab_size is %" PRId64,
                        id, codec->vocab_size);
    }
    return ORTHIC_OK;
}

bool codec_ends_text(const text_codec *codec, int32_t token) {
    return stop_ids_have(codec->stop_ids, token) ||
           (codec->model->tokens == TOKENS_TOKENIZER && token == codec->opened.end_of_text);
}

static orthic_status decode_token(text_codec *codec, int32_t token, decoder_state *state,
                                  orthic_error *error) {
    const text_tokenizer *t = codec_tokenizer(codec);
    byte_buffer *bytes = &codec->bytes;
    bytes->count = 0;
    if (token == NO_TOKEN)
        return t ? tokenizer_decode_end(t, &codec->memory, state, bytes, error) : ORTHIC_OK;
    if (t)
        return tokenizer_decode(t, &codec->memory, state, token, bytes, error);
    if (codec->model->tokens != TOKENS_IDS)
        return buffer_append(bytes, &(char){(char)token}, 1, error);
    bytes->count = snprintf(bytes->data, (size_t)bytes->capacity, " %" PRId32, token);
    return ORTHIC_OK;
}

/* Puts the bytes that the token has within a text into codec->bytes. They need not be whole
 * characters. */
static orthic_status codec_spell(text_codec *codec, int32_t token, orthic_error *error) {
    decoder_state state = {.continues = true, .keeps_bytes = true};
    const orthic_status status = decode_token(codec, token, &state, error);
    free(state.held.data);
    return status;
}

orthic_status codec_measure_tokens(text_codec *codec, int32_t **lengths, orthic_error *error) {
    const int64_t count = codec->model->config.vocab_size;
    if (codec->model->tokens == TOKENS_IDS)
        return ORTHIC_OK;
    if (!(*lengths = calloc((size_t)count, sizeof **lengths)))
        return OUT_OF_MEMORY(error, count * (int64_t)sizeof **lengths, "the vocabulary");
    for (int32_t token = 0; token < codec->vocab_size; token++) {
        const added_token *added = tokenizer_added(&codec->opened, token);
        TRY(codec_spell(codec, token, error));
        (*lengths)[token] = added && added->is_special ? 0 : (int32_t)codec->bytes.count;
    }
    return ORTHIC_OK;
}

void codec_stream_free(codec_stream *stream) { buffer_reuse(&stream->decoder.held, 0); }

orthic_status codec_append(text_codec *codec, int32_t token, codec_stream *stream,
                           byte_buffer *text, orthic_error *error) {
    TRY(decode_token(codec, token, &stream->decoder, error));
    for (int64_t i = 0; i < codec->bytes.count; i++) {
        char whole[8];
        TRY(buffer_append(
            text, whole,
            utf8_filter_push(&stream->filter, (unsigned char)codec->bytes.data[i], whole), error));
    }
    return ORTHIC_OK;
}
