/* A vocabulary and its merges: the "model" of a tokenizer.json. */
#pragma once

#include "base/random.h"
#include "files/document.h"

enum { NO_TOKEN = -1, MAX_TOKEN_ID = (1 << 24) - 1 };

typedef struct {
    uint64_t pair; /* 0 in a free slot */
    int32_t rank, result;
} merge_rule;

/* A word starts as its bytes, if the model `is_byte_level`, and otherwise as its characters. One
 * that has no token falls back on those of its bytes, or becomes `unknown`, or is dropped. */
typedef struct {
    json_t *vocab;          /* borrowed: from spellings to ids */
    const char **spellings; /* [size]; NULL for an unused id */
    int32_t size;           /* the largest id plus 1 */
    int64_t longest;        /* the most bytes of a spelling */
    bool is_byte_level, fuses_unknown, tries_whole_words;
    bool lacks_unknown;    /* its unk_token is not in the vocabulary, so needing it is an error */
    int32_t unknown;       /* or NO_TOKEN */
    int32_t of_byte[256];  /* or NO_TOKEN */
    int32_t *of_character; /* [CODE_POINTS]: the id plus 1; NULL if `is_byte_level` */
    merge_rule *rules;     /* a hash table */
    uint8_t *joins;        /* a bit set, of as many bytes as `rules` has slots */
    uint64_t rule_mask;
} bpe_model;

/* Refuses other models than BPE, and its options that we lack. */
orthic_status bpe_check_kind(const json_t *json, orthic_error *error);

/* Free it after a failure too. `json` has passed that check, and must outlive it. */
orthic_status bpe_read(json_t *json, bool is_byte_level, bpe_model *model, orthic_error *error);
void bpe_free(bpe_model *model);

/* Spellings are as in tokenizer_json.h. */
int32_t bpe_id(const bpe_model *model, const char *spelling);

static inline uint64_t bpe_pair(int32_t left, int32_t right) {
    return (uint64_t)(left + 1) << 32 | (uint32_t)right;
}

/* The pair's slot, or the free one that it would take. */
static inline merge_rule *bpe_slot(const bpe_model *model, uint64_t pair) {
    uint64_t slot = random_mix(pair);
    while (model->rules[slot & model->rule_mask].pair != pair &&
           model->rules[slot & model->rule_mask].pair != 0)
        slot++;
    return &model->rules[slot & model->rule_mask];
}

/* False only if no merge joins a token that ends with `left` to one that starts with `right`. A
 * word may then be cut between these two characters. */
static inline bool bpe_may_join(const bpe_model *model, int32_t left, int32_t right) {
    const uint64_t hash = random_mix(bpe_pair(left, right));
    return model->joins[hash >> 3 & model->rule_mask] >> (hash & 7) & 1;
}

/* The same for the last character of one token and the first of the next. */
bool bpe_tokens_may_join(const bpe_model *model, int32_t left, int32_t right);

/* A byte-level vocabulary spells each byte as a printable character. Those that do not print stand
 * for the characters from 256 on, in their order. */
static inline int32_t bpe_character_of(unsigned char byte) {
    return byte <= ' '                  ? 256 + byte
           : byte >= 127 && byte <= 160 ? 289 + byte - 127
           : byte == 173                ? 323
                                        : byte;
}

/* These return the bytes written: at most twice `count`, and at most the spelling's. The first adds
 * a zero. A spelling with any other character stands for itself. */
int64_t bpe_spell(const char *bytes, int64_t count, char *spelling);
int64_t bpe_unspell(const char *spelling, char *bytes);
