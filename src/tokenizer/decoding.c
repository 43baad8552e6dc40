/* From ids to text, with a tokenizer that is open. */
#include <string.h>

#include "tokenizer/tokenizer.h"

static orthic_status append_bytes(const text_tokenizer *self, int32_t id, byte_buffer *text,
                                  orthic_error *error) {
    const added_token *token = tokenizer_added(self, id);
    const char *spelling = tokenizer_spelling(self, id);
    if (token && bpe_id(&self->model, token->text) != NO_TOKEN && !strchr(token->text, 1))
        spelling = token->text; /* merges give this id too */
    if (!spelling)
        return buffer_append(text, token ? token->sought : "", token ? token->sought_length : 0,
                             error);
    TRY(buffer_reserve(text, (int64_t)strlen(spelling), error));
    text->count += bpe_unspell(spelling, text->data + text->count);
    text->data[text->count] = '\0';
    return ORTHIC_OK;
}

orthic_status tokenizer_decode(const text_tokenizer *self, tokenizer_memory *memory,
                               decoder_state *state, int32_t id, byte_buffer *text,
                               orthic_error *error) {
    if (self->model.is_byte_level)
        return append_bytes(self, id, text, error);
    TRY(tokenizer_check_decoder(self, error));
    const added_token *token = tokenizer_added(self, id);
    if (token)
        return decoder_push(&self->decoder, &memory->decoding, state, token->sought,
                            token->sought_length, text, error);
    const char *spelling = tokenizer_spelling(self, id);
    if (!spelling)
        return ORTHIC_OK;
    byte_buffer *own = &memory->decoding.work;
    own->count = 0;
    TRY(tokenizer_json_unescape(spelling, own, error));
    return decoder_push(&self->decoder, &memory->decoding, state, own->data, own->count, text,
                        error);
}

orthic_status tokenizer_decode_end(const text_tokenizer *self, tokenizer_memory *memory,
                                   decoder_state *state, byte_buffer *text, orthic_error *error) {
    return decoder_finish(&self->decoder, &memory->decoding, state, text, error);
}
