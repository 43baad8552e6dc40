#include "data/rows/text_pieces.h"

#include <stdlib.h>
#include <string.h>

#include "tokenizer/characters.h"

enum {
    CUT_MARGIN = 256, /* what a cut may affect on either side */
    CUT_TRIALS = 16,
};

void text_cutter_free(text_cutter *cutter) {
    free(cutter->ids.data);
    tokenizer_memory_free(&cutter->memory);
}

/* Whether the text around `at` has the same ids when it is cut there. All known tokenizers split at
 * an edge of white space, but a tokenizer's file may define any patterns and added tokens. */
static orthic_status try_cut(text_cutter *c, const char *at, bool *is_clean, orthic_error *error) {
    const text_tokenizer *t = c->tokenizer;
    const char *start = at - CUT_MARGIN;
    if (t->added.strips && is_white_space(last_character(start, CUT_MARGIN).code))
        return ORTHIC_OK; /* a token from beyond the margin may strip it */
    int64_t after = CUT_MARGIN;
    if (!t->model.is_byte_level) { /* it may lack tokens for the bytes of a broken character */
        while (at - start > CUT_MARGIN - 3 && (*start & 0xc0) == 0x80)
            start++;
        while (after > CUT_MARGIN - 3 && (at[after] & 0xc0) == 0x80)
            after--;
    }
    c->ids.count = 0;
    TRY(tokenizer_encode_rest(t, &c->memory, start, at - start + after, &c->ids, error));
    const int64_t whole = c->ids.count;
    TRY(tokenizer_encode_rest(t, &c->memory, start, at - start, &c->ids, error));
    const int64_t left = c->ids.count - whole;
    TRY(tokenizer_encode_rest(t, &c->memory, at, after, &c->ids, error));
    *is_clean = whole > 0 && c->ids.count == 2 * whole &&
                memcmp(c->ids.data, c->ids.data + whole, (size_t)whole) == 0;
    /* Where a word may be the whole text, so may the reach of its merges. */
    if (*is_clean && !t->model.is_byte_level) {
        const int32_t *right = (const int32_t *)(c->ids.data + left);
        *is_clean = left > 0 && left < whole && !bpe_tokens_may_join(&t->model, right[-1], *right);
    }
    return ORTHIC_OK;
}

static bool is_edge_of_space(const text_cutter *c, const char *at) {
    if (c->keeps_words) /* where a run of white space ends depends on what follows it */
        return (*at == ' ' || *at == '\n') &&
               !is_white_space(last_character(at - CUT_MARGIN, CUT_MARGIN).code);
    const bool after_space = (unsigned char)at[-1] <= ' ';
    return *at == ' ' || *at == '\n' ? !after_space : at[-1] == '\n' && (unsigned char)*at > ' ';
}

static orthic_status find_cut(text_cutter *c, const char *text, int64_t count, int64_t *cut,
                              orthic_error *error) {
    *cut = count - CUT_MARGIN;
    for (int trials = 0; *cut >= CUT_MARGIN && trials < CUT_TRIALS; --*cut) {
        bool is_clean = false;
        if (is_edge_of_space(c, text + *cut)) {
            TRY(try_cut(c, text + *cut, &is_clean, error));
            trials++;
        }
        if (is_clean)
            return ORTHIC_OK;
    }
    *cut = 0;
    return ORTHIC_OK;
}

orthic_status text_take_piece(text_cutter *cutter, text_source *source, file_piece *piece,
                              orthic_error *error) {
    int64_t cut = source_left(source);
    if (cutter->tokenizer && !source->input.has_ended)
        TRY(find_cut(cutter, source_rest(source), source_left(source), &cut, error));
    TRY(buffer_append(&piece->text, source_rest(source), cut, error));
    source_take(source, cut);
    return ORTHIC_OK;
}
