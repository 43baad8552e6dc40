#include "data/token_stream.h"

#include <stdlib.h>
#include <string.h>

#include "data/documents.h"

typedef struct {
    const text_rules *rules;
    document_tally tally;
    token_sink *sink;
    void *user;
    bool has_tokens;
} stream;

typedef struct {
    byte_buffer tokens;
    int64_t leading; /* the tokens of the separator that they start with */
    piece_notes notes;
} piece_tokens;

typedef struct {
    const text_tokenizer *tokenizer;
    tokenizer_memory *memory;
    bool has_rows;
    piece_tokens *made;
} encoding;

static orthic_status encode_part(const document_part *part, void *user, orthic_error *error) {
    const encoding *e = user;
    const text_tokenizer *t = e->tokenizer;
    byte_buffer *tokens = &e->made->tokens;
    if (part->opens && (t ? t->end_of_text != NO_TOKEN : e->has_rows)) {
        if (tokens->count == 0)
            e->made->leading = t ? 1 : 2;
        TRY(t ? buffer_append(tokens, &t->end_of_text, sizeof(int32_t), error)
              : buffer_append(tokens, "\n\n", 2, error));
    }
    if (!t)
        return buffer_append(tokens, part->text, part->count, error);
    if (part->opens)
        TRY(marks_append(&t->before, tokens, error));
    TRY((part->opens ? tokenizer_encode : tokenizer_encode_rest)(t, e->memory, part->text,
                                                                 part->count, tokens, error));
    return part->closes ? marks_append(&t->after, tokens, error) : ORTHIC_OK;
}

static void shorten_ids(byte_buffer *ids) {
    for (int64_t i = 0; i < ids->count / 4; i++)
        memmove(ids->data + 2 * i, ids->data + 4 * i, 2); /* little-endian */
    ids->count /= 2;
}

static orthic_status encode(const void *user, tokenizer_memory *memory, const file_piece *piece,
                            void *result, orthic_error *error) {
    const text_rules *rules = ((const stream *)user)->rules;
    encoding e = {.tokenizer = rules->tokenizer,
                  .memory = memory,
                  .has_rows = piece->unit != NULL,
                  .made = result};
    TRY(documents_visit(rules, piece, encode_part, &e, &e.made->notes, error));
    if (token_bytes_of(rules->tokenizer) == 2)
        shorten_ids(&e.made->tokens);
    return ORTHIC_OK;
}

static void release(void *result) { free(((piece_tokens *)result)->tokens.data); }

static orthic_status deliver(void *user, data_file *file, const void *result, orthic_error *error) {
    stream *s = user;
    const piece_tokens *made = result;
    const text_tokenizer *t = s->rules->tokenizer;
    TRY(tally_add(&s->tally, s->rules, file, &made->notes, error));
    if (t && t->end_of_text == NO_TOKEN && s->tally.documents > 1)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the tokenizer has no end-of-text token to put between documents; name one "
                    "as eos_token in a tokenizer_config.json beside its " TOKENIZER_FILE);
    const int size = token_bytes_of(t);
    const int64_t skipped = s->has_tokens ? 0 : made->leading,
                  count = made->tokens.count / size - skipped;
    s->has_tokens |= count > 0;
    if (count <= 0)
        return ORTHIC_OK;
    const token_array tokens = {
        .tokens = made->tokens.data + skipped * size, .count = count, .token_bytes = size};
    return s->sink(tokens, s->user, error);
}

orthic_status token_stream_run(data_files *list, file_use use, const stream_options *options,
                               token_sink *sink, void *user, orthic_error *error) {
    stream s = {.rules = &options->rules, .tally = {.list = list}, .sink = sink, .user = user};
    const piece_handler handler = {.result_bytes = sizeof(piece_tokens),
                                   .work = encode,
                                   .deliver = deliver,
                                   .release = release,
                                   .user = &s};
    TRY(piece_stream_run(list, use, options, &handler, error));
    return tally_check(&s.tally, error);
}
