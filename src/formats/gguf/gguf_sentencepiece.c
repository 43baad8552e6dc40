#include "formats/gguf/gguf_sentencepiece.h"

#include <stdlib.h>
#include <string.h>

#define PREFIX "tokenizer.ggml."

/* llama.cpp may put a space before each part of a text, writes spaces as U+2581, and cuts nothing.
 */
typedef struct {
    bool marks_spaces, prepends;
    bool has_metaspace_prefix;
    bool cuts_at_spaces;
} spacing;

static bool is_text(const byte_buffer *bytes, const char *text) {
    return bytes->count == (int64_t)strlen(text) && strcmp(bytes->data, text) == 0;
}

static orthic_status read_spacing(const text_tokenizer *t, spacing *s, orthic_error *error) {
    for (int i = 0; i < t->normalizer.count; i++) {
        const normalizer_step *step = &t->normalizer.steps[i];
        const bool is_prefix = step->kind == NORMALIZE_PREPEND;
        if (step->kind == NORMALIZE_NFC)
            continue;
        if (!is_text(&step->content, SPACE_MARK) ||
            (is_prefix ? s->prepends : !pattern_is_literal(&step->pattern, " ")))
            return FAIL(error, ORTHIC_BAD_DATA, "its normalizer's %s is not SentencePiece's",
                        is_prefix ? "Prepend" : "Replace");
        s->prepends |= is_prefix, s->marks_spaces |= !is_prefix;
    }
    for (int i = 0; i < t->cutter.count; i++) {
        const cutting_step *step = &t->cutter.steps[i];
        const bool finds_nothing = s->marks_spaces && pattern_is_literal(&step->pattern, " ") &&
                                   !(step->is_inverted && step->behavior == SPLIT_REMOVED);
        if (step->is_metaspace ? !is_text(&step->space, SPACE_MARK) : !finds_nothing)
            return FAIL(error, ORTHIC_BAD_DATA, "its pre_tokenizer has %s",
                        step->is_metaspace ? "a Metaspace with another replacement than U+2581"
                                           : "a Split or Digits without ByteLevel");
        if (!step->is_metaspace)
            continue;
        s->marks_spaces = true, s->cuts_at_spaces |= step->pattern.literal.count > 0;
        s->has_metaspace_prefix |= step->scheme != PREPEND_NEVER && !s->prepends;
    }
    if (!s->marks_spaces)
        return FAIL(error, ORTHIC_BAD_DATA, "it has neither ByteLevel nor U+2581 for a space");
    if (s->prepends && t->added.late.count > 0)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "it has Prepend, and its added token '%.100s' is normalized",
                    t->added.late.entries[0].token->text);
    return ORTHIC_OK;
}

bool sentencepiece_is_byte(const bpe_model *model, int32_t id) {
    const char *spelling = id < model->size ? model->spellings[id] : NULL;
    return spelling && strncmp(spelling, "<0x", 3) == 0 &&
           model->of_byte[(unsigned char)strtol(spelling + 3, NULL, 16)] == id;
}

static orthic_status check_model(const bpe_model *model, orthic_error *error) {
    if (model->tries_whole_words)
        return FAIL(error, ORTHIC_BAD_DATA, "it has ignore_merges without ByteLevel");
    for (int byte = 0; byte < 256; byte++)
        if (model->of_byte[byte] == NO_TOKEN && (byte >= 0x80 || !model->of_character[byte]))
            return FAIL(error, ORTHIC_BAD_DATA, "it has no byte_fallback to a token <0x%02X>",
                        (unsigned)byte);
    for (const merge_rule *rule = model->rules; rule <= model->rules + model->rule_mask; rule++)
        if (rule->pair && (sentencepiece_is_byte(model, (int32_t)(rule->pair >> 32) - 1) ||
                           sentencepiece_is_byte(model, (int32_t)(uint32_t)rule->pair)))
            return FAIL(error, ORTHIC_BAD_DATA, "its token '%.100s' is merged from a byte's",
                        model->spellings[rule->result]);
    return ORTHIC_OK;
}

/* llama.cpp joins any two neighbours that spell a token, by that token's score. Two neighbours are
 * always what the merges make of their own text, so the merge that ends a token's own text is the
 * only one that ever makes it. If that merge's rank gives the score, both take the same steps. */
static orthic_status score_of(const text_tokenizer *t, const spacing *s, bpe_memory *memory,
                              int32_t id, byte_buffer *text, float *score, orthic_error *error) {
    const char *spelling = id < t->model.size ? t->model.spellings[id] : NULL;
    *score = 0;
    if (!spelling || !*spelling)
        return ORTHIC_OK;
    merge_trace trace;
    text->count = 0;
    TRY(tokenizer_json_unescape(spelling, text, error));
    TRY(bpe_trace(&t->model, memory, text->data, text->count, &trace, error));
    if (trace.tokens == 1)
        *score = -(float)(trace.last_rank + 1);
    if (s->cuts_at_spaces && trace.tokens == 1 && strstr(spelling + 1, SPACE_MARK))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its Metaspace has split, which cuts its token '%.100s'", spelling);
    /* An added token is taken out of the text before any merge. */
    if (!tokenizer_added(t, id) && !sentencepiece_is_byte(&t->model, id) &&
        (trace.tokens == 2 || trace.lacks_character))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its merges never give its token '%.100s', and llama.cpp might", spelling);
    return ORTHIC_OK;
}

orthic_status gguf_add_sentencepiece(gguf_header *h, const text_tokenizer *t, int64_t vocab_size,
                                     bool *adds_spaces, orthic_error *error) {
    spacing s = {0};
    TRY(read_spacing(t, &s, error));
    TRY(check_model(&t->model, error));
    *adds_spaces = s.has_metaspace_prefix;
    gguf_add_text(h, PREFIX, "model", "llama");
    gguf_add_text(h, PREFIX, "pre", "default");
    gguf_add_switch(h, PREFIX, "add_space_prefix", s.prepends || s.has_metaspace_prefix);
    const int32_t unknown =
        t->model.unknown != NO_TOKEN
            ? t->model.unknown
            : bpe_id(&t->model, token_text(json_object_get(t->named, "unk_token")));
    if (unknown != NO_TOKEN && unknown < vocab_size)
        gguf_add_count(h, PREFIX, "unknown_token_id", unknown);
    gguf_add_array(h, PREFIX, "scores", GGUF_FLOAT32, vocab_size);
    bpe_memory memory = {0};
    byte_buffer text = {0};
    orthic_status status = ORTHIC_OK;
    for (int32_t id = 0; status == ORTHIC_OK && id < vocab_size; id++) {
        float score;
        status = score_of(t, &s, &memory, id, &text, &score, error);
        gguf_append(h, &score, sizeof score);
    }
    bpe_memory_free(&memory);
    free(text.data);
    return status;
}
