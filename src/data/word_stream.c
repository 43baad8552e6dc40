#include "data/word_stream.h"

#include "data/documents.h"

typedef struct {
    const text_rules *rules;
    document_tally tally;
    word_counts *words;
} stream;

/* A piece has a table of its own, which stays in the thread's cache. */
typedef struct {
    word_counts words;
    piece_notes notes;
    const text_tokenizer *tokenizer;
    tokenizer_memory *memory;
} piece_words;

static orthic_status count_word(const text_part *word, void *words, orthic_error *error) {
    return word_counts_add(words, word->text, word->count, error);
}

static orthic_status count_document(const document_part *part, void *result, orthic_error *error) {
    piece_words *made = result;
    return tokenizer_cut_words(made->tokenizer, made->memory, part->text, part->count, count_word,
                               &made->words, error);
}

static orthic_status count_piece(const void *user, tokenizer_memory *memory,
                                 const file_piece *piece, void *result, orthic_error *error) {
    const stream *s = user;
    piece_words *made = result;
    made->tokenizer = s->rules->tokenizer, made->memory = memory;
    return documents_visit(s->rules, piece, count_document, made, &made->notes, error);
}

static orthic_status deliver(void *user, data_file *file, const void *result, orthic_error *error) {
    stream *s = user;
    const piece_words *made = result;
    TRY(tally_add(&s->tally, s->rules, file, &made->notes, error));
    return word_counts_merge(s->words, &made->words, error);
}

static void release(void *result) { word_counts_free(&((piece_words *)result)->words); }

orthic_status word_stream_count(data_files *list, const stream_options *options, word_counts *words,
                                orthic_error *error) {
    stream_options own = *options;
    own.rules.keeps_words = true;
    stream s = {.rules = &own.rules, .tally = {.list = list}, .words = words};
    const piece_handler handler = {.result_bytes = sizeof(piece_words),
                                   .work = count_piece,
                                   .deliver = deliver,
                                   .release = release,
                                   .user = &s};
    TRY(piece_stream_run(list, READ_FOR_TRAINING, &own, &handler, error));
    return tally_check(&s.tally, error);
}
