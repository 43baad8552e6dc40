#include "tokenizer/bpe.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "files/text.h"

/* Bytes that do not print stand for the characters from 256 on, in their order. */
static uint32_t character_of(unsigned char byte) {
    return byte <= ' '                  ? 256u + byte
           : byte >= 127 && byte <= 160 ? 289u + byte - 127
           : byte == 173                ? 323
                                        : byte;
}

int64_t bpe_spell(const char *bytes, int64_t count, char *spelling) {
    int64_t length = 0;
    for (int64_t i = 0; i < count; i++)
        length += utf8_encode(character_of((unsigned char)bytes[i]), spelling + length);
    spelling[length] = '\0';
    return length;
}

int64_t bpe_unspell(const char *spelling, char *bytes) {
    int64_t count = 0;
    for (const unsigned char *at = (const unsigned char *)spelling; *at; at++) {
        uint32_t code = *at;
        if (code >= 0xc2 && code <= 0xc5 && at[1])
            code = (code & 0x1f) << 6 | (*++at & 0x3f);
        else if (code >= 0x80)
            code = UINT32_MAX;
        const unsigned char byte = (unsigned char)(code < 256    ? code
                                                   : code <= 288 ? code - 256
                                                   : code <= 322 ? code - 289 + 127
                                                                 : 173);
        if (character_of(byte) != code) {
            count = (int64_t)strlen(spelling);
            memcpy(bytes, spelling, (size_t)count);
            break;
        }
        bytes[count++] = (char)byte;
    }
    return count;
}

static int32_t id_of(const bpe_model *model, const char *spelling) {
    const json_t *id = spelling ? json_object_get(model->vocab, spelling) : NULL;
    return id ? (int32_t)json_integer_value(id) : NO_TOKEN;
}

/* The pair's slot, or the free one that it would take. */
static merge_rule *rule_slot(const bpe_model *model, int32_t left, int32_t right, uint64_t *pair) {
    *pair = (uint64_t)(left + 1) << 32 | (uint32_t)right;
    uint64_t slot = random_mix(*pair);
    while (model->rules[slot & model->rule_mask].pair != *pair &&
           model->rules[slot & model->rule_mask].pair != 0)
        slot++;
    return &model->rules[slot & model->rule_mask];
}

/* A merge is "left right", or ["left", "right"]. */
static orthic_status add_merge(bpe_model *model, const json_t *merge, int32_t rank,
                               byte_buffer *joined, orthic_error *error) {
    const char *left = json_string_value(json_is_array(merge) ? json_array_get(merge, 0) : merge),
               *space = left && !json_is_array(merge) ? strchr(left, ' ') : NULL,
               *right = space ? space + 1 : json_string_value(json_array_get(merge, 1));
    int32_t first = NO_TOKEN, result = NO_TOKEN;
    if (left && right) {
        joined->count = 0;
        TRY(buffer_append(joined, left, space ? space - left : (int64_t)strlen(left), error));
        first = id_of(model, joined->data);
        TRY(buffer_append(joined, right, (int64_t)strlen(right), error));
        result = id_of(model, joined->data);
    }
    const int32_t second = id_of(model, right);
    if (first == NO_TOKEN || second == NO_TOKEN || result == NO_TOKEN)
        return FAIL(error, ORTHIC_BAD_DATA, "the merge %s does not join two tokens into a third",
                    json_describe(merge).text);
    uint64_t pair;
    merge_rule *slot = rule_slot(model, first, second, &pair);
    *slot = (merge_rule){pair, rank, result};
    return ORTHIC_OK;
}

static orthic_status read_merges(const json_t *merges, bpe_model *model, orthic_error *error) {
    if (!json_is_array(merges))
        return FAIL(error, ORTHIC_BAD_DATA, "its model has no list of merges");
    uint64_t slots = 2;
    while (slots < 2 * json_array_size(merges))
        slots *= 2;
    model->rules = calloc(slots, sizeof *model->rules), model->rule_mask = slots - 1;
    if (!model->rules)
        return OUT_OF_MEMORY(error, (int64_t)(slots * sizeof *model->rules), "the merges");
    byte_buffer joined = {0};
    orthic_status status = ORTHIC_OK;
    for (size_t i = 0; i < json_array_size(merges) && status == ORTHIC_OK; i++)
        status = add_merge(model, json_array_get(merges, i), (int32_t)i, &joined, error);
    free(joined.data);
    return status;
}

static orthic_status check_kind(const json_t *json, orthic_error *error) {
    const json_t *type = json_object_get(json, "type");
    if (type ? !json_is_text(type, "BPE") : !json_object_get(json, "merges"))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its model's type is %s; only byte-level BPE is supported",
                    json_describe(type).text);
    static const char *const lacking[] = {"byte_fallback", "dropout", "continuing_subword_prefix",
                                          "end_of_word_suffix"};
    for (int i = 0; i < COUNT_OF(lacking); i++) {
        const json_t *value = json_object_get(json, lacking[i]);
        if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) > 0)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "its model has %s %s; only byte-level BPE without that is supported",
                        lacking[i], json_describe(value).text);
    }
    return ORTHIC_OK;
}

orthic_status bpe_read(json_t *json, bpe_model *model, orthic_error *error) {
    *model = (bpe_model){.vocab = json_object_get(json, "vocab"),
                         .fuses_unknown = json_is_true(json_object_get(json, "fuse_unk")),
                         .tries_whole_words = json_is_true(json_object_get(json, "ignore_merges"))};
    TRY(check_kind(json, error));
    if (json_object_size(model->vocab) == 0)
        return FAIL(error, ORTHIC_BAD_DATA, "its model has no vocab");
    const char *spelling;
    json_t *id;
    json_object_foreach (model->vocab, spelling, id) {
        if (!json_is_integer(id) || (uint64_t)json_integer_value(id) > MAX_TOKEN_ID)
            return FAIL(error, ORTHIC_BAD_DATA, "the id of '%.100s' is %s; it must be from 0 to %d",
                        spelling, json_describe(id).text, MAX_TOKEN_ID);
        model->size = (int32_t)max_i64(model->size, json_integer_value(id) + 1);
    }
    for (int byte = 0; byte < 256; byte++) {
        char text[8];
        bpe_spell(&(char){(char)byte}, 1, text);
        model->of_byte[byte] = id_of(model, text);
    }
    model->unknown = id_of(model, json_string_value(json_object_get(json, "unk_token")));
    return read_merges(json_object_get(json, "merges"), model, error);
}

void bpe_free(bpe_model *model) { free(model->rules); }

/* A word is a linked list of symbols, and a heap holds the pairs that could merge: n log n steps,
 * however long the word. */
typedef struct {
    int32_t id, previous, next; /* NO_TOKEN once it has joined the one before; -1 at the ends */
} symbol;

typedef struct {
    const bpe_model *model;
    symbol *symbols;
    uint64_t *heap; /* the rank, then the left symbol's place */
    int64_t pairs;
} merging;

static const merge_rule *rule_at(const merging *m, int32_t place) {
    if (place < 0 || m->symbols[place].next < 0 || m->symbols[place].id == NO_TOKEN)
        return NULL;
    uint64_t pair;
    const merge_rule *rule =
        rule_slot(m->model, m->symbols[place].id, m->symbols[m->symbols[place].next].id, &pair);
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

static int32_t split_into_bytes(const merging *m, const char *word, int64_t count) {
    int32_t length = 0;
    for (int64_t i = 0, after_unknown = false; i < count; i++) {
        const int32_t own = m->model->of_byte[(unsigned char)word[i]],
                      id = own != NO_TOKEN                            ? own
                           : after_unknown && m->model->fuses_unknown ? NO_TOKEN
                                                                      : m->model->unknown;
        after_unknown = own == NO_TOKEN;
        if (id != NO_TOKEN)
            m->symbols[length] = (symbol){id, length - 1, length + 1}, length++;
    }
    if (length > 0)
        m->symbols[length - 1].next = -1;
    return length;
}

/* Returns how many ids it wrote. `work` has room for a symbol and two entries a byte. */
static int64_t merge_word(const bpe_model *model, const char *word, int64_t count, char *work,
                          int32_t *ids) {
    if (model->tries_whole_words) {
        bpe_spell(word, count, work);
        if ((*ids = id_of(model, work)) != NO_TOKEN)
            return 1;
    }
    merging m = {model, (symbol *)((uint64_t *)work + 2 * count), (uint64_t *)work};
    const int32_t length = split_into_bytes(&m, word, count);
    for (int32_t place = 0; place < length; place++)
        offer(&m, place);
    while (m.pairs > 0) {
        const uint64_t entry = take_best(&m);
        const int32_t place = (int32_t)(uint32_t)entry;
        const merge_rule *rule = rule_at(&m, place);
        if (!rule || (uint64_t)rule->rank != entry >> 32) /* one of the two has changed since */
            continue;
        symbol *left = &m.symbols[place], *right = &m.symbols[left->next];
        left->id = rule->result, left->next = right->next, right->id = NO_TOKEN;
        if (left->next >= 0)
            m.symbols[left->next].previous = place;
        offer(&m, left->previous);
        offer(&m, place);
    }
    int64_t written = 0;
    for (int32_t place = length > 0 ? 0 : -1; place >= 0; place = m.symbols[place].next)
        ids[written++] = m.symbols[place].id;
    return written;
}

enum { KNOWN_WORDS = 1 << 15, KNOWN_BYTES = 24, KNOWN_IDS = 9 };

/* A cache line. */
struct known_word {
    uint64_t text[KNOWN_BYTES / sizeof(uint64_t)];
    int16_t bytes, count;
    int32_t ids[KNOWN_IDS];
};

void bpe_memory_free(bpe_memory *memory) {
    free(memory->known);
    free(memory->work.data);
}

orthic_status bpe_encode(const bpe_model *model, bpe_memory *memory, const char *word,
                         int64_t count, byte_buffer *ids, orthic_error *error) {
    if (count > INT32_MAX / 2)
        return FAIL(error, ORTHIC_BAD_DATA, "a word has over a billion bytes");
    if (!memory->known && !(memory->known = calloc(KNOWN_WORDS, sizeof *memory->known)))
        return OUT_OF_MEMORY(error, KNOWN_WORDS * sizeof *memory->known, "the tokenizer");
    TRY(buffer_reserve(ids, max_i64(count, KNOWN_IDS) * (int64_t)sizeof(int32_t), error));
    int32_t *out = (int32_t *)(ids->data + ids->count);
    struct known_word sought = {.bytes = (int16_t)min_i64(count, KNOWN_BYTES + 1)};
    memcpy(sought.text, word, (size_t)min_i64(count, KNOWN_BYTES));
    struct known_word *slot =
        &memory->known[random_mix(sought.text[0] + 3 * sought.text[1] + 5 * sought.text[2]) %
                       KNOWN_WORDS];
    if (slot->bytes == sought.bytes && memcmp(slot->text, sought.text, KNOWN_BYTES) == 0) {
        memcpy(out, slot->ids, sizeof slot->ids);
        ids->count += slot->count * (int64_t)sizeof *out;
        return ORTHIC_OK;
    }
    TRY(buffer_reserve(&memory->work, count * (int64_t)(sizeof(symbol) + 2 * sizeof(uint64_t)),
                       error));
    const int64_t written = merge_word(model, word, count, memory->work.data, out);
    ids->count += written * (int64_t)sizeof *out;
    if (count <= KNOWN_BYTES && written <= KNOWN_IDS) {
        sought.count = (int16_t)written;
        memcpy(sought.ids, out, (size_t)written * sizeof *out);
        *slot = sought;
    }
    return ORTHIC_OK;
}
