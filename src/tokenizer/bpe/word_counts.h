/* The distinct words of a text, and how often each occurs. */
#pragma once

#include "files/files.h"

typedef struct {
    uint64_t hash;
    int64_t start, length; /* in the table's `bytes` */
    int64_t count;         /* 0 in a free slot */
} counted_word;

/* A hash table. Start from {0}. */
typedef struct {
    counted_word *slots;
    int64_t slot_count, word_count;
    byte_buffer bytes;
} word_counts;

void word_counts_free(word_counts *words);

/* One occurrence of a word that is not empty. */
orthic_status word_counts_add(word_counts *words, const char *word, int64_t length,
                              orthic_error *error);
orthic_status word_counts_merge(word_counts *words, const word_counts *more, orthic_error *error);
