#include "tokenizer/bpe/merging.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tokenizer/characters.h"
#include "tokenizer/tokenizer_json.h"

/* A word is a linked list of symbols, and a heap holds the pairs that could merge: n log n steps,
 * however long the word. */
typedef struct {
    int32_t id, previous, next; /* NO_TOKEN once it has joined the one before; -1 at the ends */
} symbol;

typedef struct {
    const bpe_model *model;
    symbol *symbols;
    int32_t *ends;  /* NULL, or where each of the first symbols ends in the word */
    uint64_t *heap; /* the rank, then the left symbol's place */
    int64_t pairs;
    int32_t length, last_rank;
    bool lacks_character;
} merging;

static const merge_rule *rule_at(const merging *m, int32_t place) {
    if (place < 0 || m->symbols[place].next < 0 || m->symbols[place].id == NO_TOKEN)
        return NULL;
    const merge_rule *rule =
        bpe_slot(m->model, bpe_pair(m->symbols[place].id, m->symbols[m->symbols[place].next].id));
    return rule->pair ? rule : NULL;
}

static void offer(merging *m, int32_t place) {
    const merge_rule *rule = rule_at(m, place);
    if (!rule)
        return;
    const uint64_t entry = (uint64_t)rule->rank << 32 | (uint32_t)place;
    int64_t at = m->pairs++;
    for (; at > 0 && m->heap[(at - 1) / 2] > entry; at = (at - 1) / 2)
        m->heap[at] = m->heap[(at - 1) / 2];
    m->heap[at] = entry;
}

static uint64_t take_best(merging *m) {
    const uint64_t best = m->heap[0], last = m->heap[--m->pairs];
    int64_t at = 0;
    for (int64_t child = 1; child < m->pairs; at = child, child = 2 * at + 1) {
        child += child + 1 < m->pairs && m->heap[child + 1] < m->heap[child];
        if (m->heap[child] >= last)
            break;
        m->heap[at] = m->heap[child];
    }
    m->heap[at] = last;
    return best;
}

/* A byte or a character of a word, with the character that spells it. */
typedef struct {
    int32_t id, code, length;
} word_unit;

static inline word_unit unit_at(const bpe_model *model, const char *text, int64_t count) {
    const unsigned char byte = (unsigned char)*text;
    if (model->is_byte_level)
        return (word_unit){.id = model->of_byte[byte], .code = bpe_character_of(byte), .length = 1};
    const character c = first_character(text, count);
    return (word_unit){.id = c.code == STRAY_BYTE ? NO_TOKEN : model->of_character[c.code] - 1,
                       .code = c.code,
                       .length = c.length};
}

static void add_symbol(merging *m, int32_t id, int32_t end) {
    if (m->ends)
        m->ends[m->length] = end;
    m->symbols[m->length] = (symbol){.id = id, .previous = m->length - 1, .next = m->length + 1};
    m->length++;
}

static bool falls_back(merging *m, const char *word, int32_t start, int32_t end) {
    for (int32_t at = start; at < end; at++)
        if (m->model->of_byte[(unsigned char)word[at]] == NO_TOKEN)
            return false;
    for (int32_t at = start; at < end; at++)
        add_symbol(m, m->model->of_byte[(unsigned char)word[at]], at + 1);
    return true;
}

/* As in `tokenizers`, an unknown token waits for a character that has a token of its own, so it
 * comes after any bytes that follow it. */
static orthic_status add_symbols(merging *m, const char *word, int32_t count, orthic_error *error) {
    const bpe_model *model = m->model;
    int32_t unknown_end = 0;
    for (int32_t at = 0, end; at < count; at = end) {
        const word_unit unit = unit_at(model, word + at, count - at);
        const bool is_known = unit.id != NO_TOKEN;
        end = at + unit.length, m->lacks_character |= !is_known;
        if (!is_known && falls_back(m, word, at, end))
            continue;
        if (!is_known && model->lacks_unknown)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "the tokenizer has no token for '%.*s', and its unk_token is not in its "
                        "vocabulary",
                        unit.length, word + at);
        if (unknown_end && (is_known || !model->fuses_unknown))
            add_symbol(m, model->unknown, unknown_end);
        unknown_end = is_known || model->unknown == NO_TOKEN ? 0 : end;
        if (is_known)
            add_symbol(m, unit.id, end);
    }
    if (unknown_end)
        add_symbol(m, model->unknown, unknown_end);
    if (m->length > 0)
        m->symbols[m->length - 1].next = -1;
    return ORTHIC_OK;
}

/* `m` has only its model set. */
static orthic_status merge(merging *m, byte_buffer *work, const char *word, int64_t count,
                           bool finds_ends, orthic_error *error) {
    if (count > INT32_MAX / 2)
        return FAIL(error, ORTHIC_BAD_DATA, "a word has over a billion bytes");
    TRY(buffer_reserve(
        work, count * (int64_t)(2 * sizeof *m->heap + sizeof(symbol) + sizeof *m->ends), error));
    m->heap = (uint64_t *)work->data, m->symbols = (symbol *)(m->heap + 2 * count);
    m->ends = finds_ends ? (int32_t *)(m->symbols + count) : NULL, m->last_rank = -1;
    TRY(add_symbols(m, word, (int32_t)count, error));
    for (int32_t place = 0; place < m->length; place++)
        offer(m, place);
    while (m->pairs > 0) {
        const uint64_t entry = take_best(m);
        const int32_t place = (int32_t)(uint32_t)entry;
        const merge_rule *rule = rule_at(m, place);
        if (!rule || (uint64_t)rule->rank != entry >> 32) /* one of the two has changed since */
            continue;
        m->last_rank = rule->rank;
        symbol *left = &m->symbols[place], *right = &m->symbols[left->next];
        left->id = rule->result, left->next = right->next, right->id = NO_TOKEN;
        if (left->next >= 0)
            m->symbols[left->next].previous = place;
        offer(m, left->previous);
        offer(m, place);
    }
    return ORTHIC_OK;
}

orthic_status bpe_trace(const bpe_model *model, bpe_memory *memory, const char *word, int64_t count,
                        merge_trace *trace, orthic_error *error) {
    merging m = {.model = model};
    TRY(merge(&m, &memory->work, word, count, false, error));
    *trace = (merge_trace){.last_rank = m.last_rank, .lacks_character = m.lacks_character};
    for (int32_t place = m.length > 0 ? 0 : -1; place >= 0; place = m.symbols[place].next)
        trace->tokens++;
    return ORTHIC_OK;
}

enum { KNOWN_WORDS = 1 << 15, KNOWN_BYTES = 24, KNOWN_IDS = 9 };

/* A cache line. */
typedef struct {
    uint64_t text[KNOWN_BYTES / sizeof(uint64_t)];
    int16_t bytes; /* negative for a run that is not a whole word */
    int16_t count;
    int32_t ids[KNOWN_IDS];
} known_word;

struct word_cache {
    known_word words[KNOWN_WORDS];
    uint8_t ends[KNOWN_WORDS][KNOWN_IDS];
};

void bpe_memory_free(bpe_memory *memory) {
    free(memory->cache);
    free(memory->work.data);
}

typedef struct {
    const bpe_model *model;
    bpe_memory *memory;
    const char *word;
    byte_buffer *ids, *ends;
    orthic_error *error;
} encoding;

static orthic_status add_end(const encoding *e, int64_t end) {
    return e->ends ? buffer_append(e->ends, &end, sizeof end, e->error) : ORTHIC_OK;
}

/* With ignore_merges, a word that is in the vocabulary is that token. */
static orthic_status try_whole_word(const encoding *e, int64_t count, int32_t *id) {
    *id = NO_TOKEN;
    if (!e->model->tries_whole_words || count > e->model->longest)
        return ORTHIC_OK;
    TRY(buffer_reserve(&e->memory->work, 2 * count, e->error));
    char *spelling = e->memory->work.data;
    if (e->model->is_byte_level)
        bpe_spell(e->word, count, spelling);
    else
        tokenizer_json_escape(e->word, count, spelling);
    if ((*id = bpe_id(e->model, spelling)) == NO_TOKEN)
        return ORTHIC_OK;
    TRY(buffer_append(e->ids, id, sizeof *id, e->error));
    return add_end(e, count);
}

/* Encodes `count` bytes from `start`. `short_ends` may be NULL, or has room for as many. */
static orthic_status encode_anew(const encoding *e, int64_t start, int64_t count, bool is_whole,
                                 uint8_t *short_ends) {
    int32_t id = NO_TOKEN;
    if (is_whole)
        TRY(try_whole_word(e, count, &id));
    if (id != NO_TOKEN) {
        if (short_ends)
            *short_ends = (uint8_t)count;
        return ORTHIC_OK;
    }
    merging m = {.model = e->model};
    TRY(merge(&m, &e->memory->work, e->word + start, count, short_ends || e->ends, e->error));
    TRY(buffer_reserve(e->ids, m.length * (int64_t)sizeof id, e->error));
    for (int32_t place = m.length > 0 ? 0 : -1; place >= 0; place = m.symbols[place].next) {
        const int32_t next = m.symbols[place].next,
                      end = m.ends ? m.ends[(next < 0 ? m.length : next) - 1] : 0;
        memcpy(e->ids->data + e->ids->count, &m.symbols[place].id, sizeof id);
        e->ids->count += sizeof id;
        if (short_ends)
            *short_ends++ = (uint8_t)end;
        TRY(add_end(e, start + end));
    }
    return ORTHIC_OK;
}

static inline orthic_status encode_run(const encoding *e, int64_t start, int64_t count,
                                       bool is_whole) {
    if (count > KNOWN_BYTES)
        return encode_anew(e, start, count, is_whole, NULL);
    known_word sought = {.bytes = (int16_t)(is_whole ? count : -count)};
    memcpy(sought.text, e->word + start, (size_t)count);
    const uint64_t index =
        random_mix(sought.text[0] + 3 * sought.text[1] + 5 * sought.text[2]) % KNOWN_WORDS;
    known_word *slot = &e->memory->cache->words[index];
    uint8_t *known_ends = e->memory->cache->ends[index], ends[KNOWN_BYTES] = {0};
    const int64_t before = e->ids->count;
    if (slot->bytes == sought.bytes && memcmp(slot->text, sought.text, KNOWN_BYTES) == 0) {
        TRY(buffer_reserve(e->ids, sizeof slot->ids, e->error));
        memcpy(e->ids->data + before, slot->ids, sizeof slot->ids);
        e->ids->count += slot->count * (int64_t)sizeof(int32_t);
        for (int i = 0; e->ends && i < slot->count; i++)
            TRY(add_end(e, start + known_ends[i]));
        return ORTHIC_OK;
    }
    TRY(encode_anew(e, start, count, is_whole, ends));
    sought.count = (int16_t)((e->ids->count - before) / (int64_t)sizeof(int32_t));
    if (sought.count <= KNOWN_IDS) {
        memcpy(sought.ids, e->ids->data + before, (size_t)(e->ids->count - before));
        memcpy(known_ends, ends, KNOWN_IDS);
        *slot = sought;
    }
    return ORTHIC_OK;
}

/* A word may be a whole document. It falls into runs that no merge can join, which are short and
 * recur as words do. */
static orthic_status encode_runs(const encoding *e, int64_t count) {
    int32_t id;
    TRY(try_whole_word(e, count, &id));
    if (id != NO_TOKEN)
        return ORTHIC_OK;
    int64_t start = 0;
    word_unit last = {.id = NO_TOKEN};
    for (int64_t at = 0; at < count; at += last.length) {
        const word_unit unit = unit_at(e->model, e->word + at, count - at);
        if (last.id != NO_TOKEN && unit.id != NO_TOKEN &&
            !bpe_may_join(e->model, last.code, unit.code)) {
            TRY(encode_run(e, start, at - start, false));
            start = at;
        }
        last = unit;
    }
    return encode_run(e, start, count - start, false);
}

orthic_status bpe_encode(const bpe_model *model, bpe_memory *memory, const char *word,
                         int64_t count, byte_buffer *ids, byte_buffer *ends, orthic_error *error) {
    if (!memory->cache && !(memory->cache = calloc(1, sizeof *memory->cache)))
        return OUT_OF_MEMORY(error, sizeof *memory->cache, "the tokenizer");
    const encoding e = {
        .model = model, .memory = memory, .word = word, .ids = ids, .ends = ends, .error = error};
    return count <= KNOWN_BYTES ? encode_run(&e, 0, count, true) : encode_runs(&e, count);
}
