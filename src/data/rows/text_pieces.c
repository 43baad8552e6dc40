#include "data/rows/text_pieces.h"

#include <stdlib.h>
#include <string.h>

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
    const char *start = at - CUT_MARGIN;
    c->ids.count = 0;
    TRY(tokenizer_encode(c->tokenizer, &c->memory, start, 2 * (int64_t)CUT_MARGIN, &c->ids, error));
    const int64_t whole = c->ids.count;
    TRY(tokenizer_encode(c->tokenizer, &c->memory, start, CUT_MARGIN, &c->ids, error));
    TRY(tokenizer_encode(c->tokenizer, &c->memory, at, CUT_MARGIN, &c->ids, error));
    *is_clean = whole > 0 && c->ids.count == 2 * whole &&
                memcmp(c->ids.data, c->ids.data + whole, (size_t)whole) == 0;
    return ORTHIC_OK;
}

static bool is_edge_of_space(const char *at) {
    const bool after_space = (unsigned char)at[-1] <= ' ';
    return *at == ' ' || *at == '\n' ? !after_space : at[-1] == '\n' && (unsigned char)*at > ' ';
}

static orthic_status find_cut(text_cutter *c, const char *text, int64_t count, int64_t *cut,
                              orthic_error *error) {
    *cut = count - CUT_MARGIN;
    for (int trials = 0; *cut >= CUT_MARGIN && trials < CUT_TRIALS; --*cut) {
        bool is_clean = false;
        if (is_edge_of_space(text + *cut)) {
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
