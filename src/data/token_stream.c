#include "data/token_stream.h"

#include <stdlib.h>

typedef struct {
    const text_rules *rules;
    data_files *list;
    token_sink *sink;
    void *user;
    int64_t documents;
    bool has_tokens;
    orthic_error first_bad_row;
} stream;

static orthic_status encode(const void *user, tokenizer_memory *memory, const file_piece *piece,
                            void *result, orthic_error *error) {
    return documents_encode(((const stream *)user)->rules, memory, piece, result, error);
}

static void release(void *result) { free(((piece_tokens *)result)->tokens.data); }

static orthic_status take_note(stream *s, data_file *file, const piece_tokens *made,
                               orthic_error *error) {
    if (made->counts.bad_rows > 0 && !*s->first_bad_row.message)
        s->first_bad_row = made->first_bad_row;
    TRY(piece_counts_note(s->list, file, &made->counts, &made->first_bad_row, error));
    if (made->is_not_utf8 && !file->is_not_utf8 && !s->rules->raw_bytes)
        TRY(data_files_remark(
            s->list, error,
            "warning: %s is not UTF-8, so its accents and other signs become the wrong "
            "tokens; convert it, as with iconv -f windows-1252 -t utf-8",
            file->path));
    file->is_not_utf8 |= made->is_not_utf8;
    return ORTHIC_OK;
}

static orthic_status deliver(void *user, data_file *file, const void *result, orthic_error *error) {
    stream *s = user;
    const piece_tokens *made = result;
    const text_tokenizer *t = s->rules->tokenizer;
    TRY(take_note(s, file, made, error));
    s->documents += made->counts.documents;
    if (t && t->end_of_text == NO_TOKEN && s->documents > 1)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the tokenizer has no end-of-text token to put between documents; name one "
                    "as eos_token in a tokenizer_config.json beside its " TOKENIZER_FILE);
    const int size = token_bytes_of(t);
    const int64_t skipped = s->has_tokens ? 0 : made->leading,
                  count = made->tokens.count / size - skipped;
    s->has_tokens |= count > 0;
    return count > 0 ? s->sink((token_array){made->tokens.data + skipped * size, count, size},
                               s->user, error)
                     : ORTHIC_OK;
}

orthic_status token_stream_run(data_files *list, file_use use, const stream_options *options,
                               token_sink *sink, void *user, orthic_error *error) {
    stream s = {.rules = &options->rules, .list = list, .sink = sink, .user = user};
    const piece_handler handler = {.result_bytes = sizeof(piece_tokens),
                                   .work = encode,
                                   .deliver = deliver,
                                   .release = release,
                                   .user = &s};
    TRY(piece_stream_run(list, use, options, &handler, error));
    if (s.documents == 0 && *s.first_bad_row.message)
        return FAIL(error, ORTHIC_BAD_DATA, "no row is good: %s", s.first_bad_row.message);
    return ORTHIC_OK;
}
