#include "tokenizer/bpe/word_counts.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/system.h"

enum { FIRST_SLOTS = 1 << 12 };

void word_counts_free(word_counts *words) {
    free(words->slots);
    free(words->bytes.data);
    *words = (word_counts){0};
}

static uint64_t hash_of(const char *word, int64_t length) {
    uint64_t hash = (uint64_t)length;
    for (int64_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)word[i]) * 0x100000001b3u; /* FNV-1a */
    return random_mix(hash);
}

/* The word's slot, or the free one that it would take. */
static counted_word *slot_of(const word_counts *words, const char *text, const counted_word *word) {
    for (uint64_t place = word->hash;; place++) {
        counted_word *slot = &words->slots[place & (uint64_t)(words->slot_count - 1)];
        if (slot->count == 0 || (slot->hash == word->hash && slot->length == word->length &&
                                 memcmp(words->bytes.data + slot->start, text + word->start,
                                        (size_t)word->length) == 0))
            return slot;
    }
}

/* Keeps half of the slots free, with `more` further words. */
static orthic_status reserve(word_counts *words, int64_t more, orthic_error *error) {
    if (2 * (words->word_count + more) <= words->slot_count)
        return ORTHIC_OK;
    word_counts grown = *words;
    grown.slot_count = FIRST_SLOTS;
    while (grown.slot_count < 2 * (words->word_count + more))
        grown.slot_count *= 2;
    const int64_t bytes = grown.slot_count * (int64_t)sizeof *grown.slots;
    const bool fits = bytes <= HUGE_PAGE || bytes <= system_memory_available();
    if (!fits || !(grown.slots = calloc((size_t)grown.slot_count, sizeof *grown.slots)))
        return OUT_OF_MEMORY(error, bytes, "the distinct words");
    for (int64_t i = 0; i < words->slot_count; i++)
        if (words->slots[i].count > 0)
            *slot_of(&grown, words->bytes.data, &words->slots[i]) = words->slots[i];
    free(words->slots);
    *words = grown;
    return ORTHIC_OK;
}

/* `word` lies in `text`. */
static orthic_status add(word_counts *words, const char *text, const counted_word *word,
                         orthic_error *error) {
    counted_word *slot = slot_of(words, text, word);
    if (slot->count == 0) {
        *slot =
            (counted_word){.hash = word->hash, .start = words->bytes.count, .length = word->length};
        TRY(buffer_append(&words->bytes, text + word->start, word->length, error));
        words->word_count++;
    }
    slot->count += word->count;
    return ORTHIC_OK;
}

orthic_status word_counts_add(word_counts *words, const char *word, int64_t length,
                              orthic_error *error) {
    TRY(reserve(words, 1, error));
    return add(words, word,
               &(counted_word){.hash = hash_of(word, length), .length = length, .count = 1}, error);
}

orthic_status word_counts_merge(word_counts *words, const word_counts *more, orthic_error *error) {
    TRY(reserve(words, more->word_count, error));
    for (int64_t i = 0; i < more->slot_count; i++)
        if (more->slots[i].count > 0)
            TRY(add(words, more->bytes.data, &more->slots[i], error));
    return ORTHIC_OK;
}
