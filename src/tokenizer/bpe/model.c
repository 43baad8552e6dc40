#include "tokenizer/bpe/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "files/text.h"
#include "tokenizer/characters.h"

int64_t bpe_spell(const char *bytes, int64_t count, char *spelling) {
    int64_t length = 0;
    for (int64_t i = 0; i < count; i++)
        length +=
            utf8_encode((uint32_t)bpe_character_of((unsigned char)bytes[i]), spelling + length);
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
        if ((uint32_t)bpe_character_of(byte) != code) {
            count = (int64_t)strlen(spelling);
            memcpy(bytes, spelling, (size_t)count);
            break;
        }
        bytes[count++] = (char)byte;
    }
    return count;
}

int32_t bpe_id(const bpe_model *model, const char *spelling) {
    const json_t *id = spelling ? json_object_get(model->vocab, spelling) : NULL;
    return id ? (int32_t)json_integer_value(id) : NO_TOKEN;
}

/* Moves past a character of a spelling. */
static int32_t next_code(const char **at) {
    if (**at == 1 && (*at)[1]) /* an escape */
        return (*at += 2)[-1] - 1;
    const character next = first_character(*at, (int64_t)strnlen(*at, 4));
    *at += next.length;
    return next.code;
}

static int32_t first_code(const char *spelling) { return *spelling ? next_code(&spelling) : 0; }

static int32_t last_code(const char *spelling) {
    int32_t code = 0;
    while (*spelling)
        code = next_code(&spelling);
    return code;
}

bool bpe_tokens_may_join(const bpe_model *model, int32_t left, int32_t right) {
    return left < model->size && right < model->size && model->spellings[left] &&
           model->spellings[right] &&
           bpe_may_join(model, last_code(model->spellings[left]),
                        first_code(model->spellings[right]));
}

/* A merge is "left right", or ["left", "right"]. */
static orthic_status add_merge(bpe_model *model, const json_t *merge, int32_t rank,
                               byte_buffer *joined, orthic_error *error) {
    const char *left = json_string_value(json_is_array(merge) ? json_array_get(merge, 0) : merge),
               *space = left && !json_is_array(merge) ? strchr(left, ' ') : NULL,
               *right = space ? space + 1 : json_string_value(json_array_get(merge, 1));
    int32_t first = NO_TOKEN, result = NO_TOKEN, last = 0;
    if (left && right) {
        joined->count = 0;
        TRY(buffer_append(joined, left, space ? space - left : (int64_t)strlen(left), error));
        first = bpe_id(model, joined->data), last = last_code(joined->data);
        TRY(buffer_append(joined, right, (int64_t)strlen(right), error));
        result = bpe_id(model, joined->data);
    }
    const int32_t second = bpe_id(model, right);
    if (first == NO_TOKEN || second == NO_TOKEN || result == NO_TOKEN)
        return FAIL(error, ORTHIC_BAD_DATA, "the merge %s does not join two tokens into a third",
                    json_describe(merge).text);
    const uint64_t pair = bpe_pair(first, second),
                   hash = random_mix(bpe_pair(last, first_code(right)));
    *bpe_slot(model, pair) = (merge_rule){.pair = pair, .rank = rank, .result = result};
    model->joins[hash >> 3 & model->rule_mask] |= (uint8_t)(1u << (hash & 7));
    return ORTHIC_OK;
}

static orthic_status read_merges(const json_t *merges, bpe_model *model, orthic_error *error) {
    if (!json_is_array(merges))
        return FAIL(error, ORTHIC_BAD_DATA, "its model has no list of merges");
    uint64_t slots = 2;
    while (slots < 2 * json_array_size(merges))
        slots *= 2;
    model->rules = calloc(slots, sizeof *model->rules), model->rule_mask = slots - 1;
    model->joins = calloc(slots, 1);
    if (!model->rules || !model->joins)
        return OUT_OF_MEMORY(error, (int64_t)(slots * sizeof *model->rules), "the merges");
    byte_buffer joined = {0};
    orthic_status status = ORTHIC_OK;
    for (size_t i = 0; i < json_array_size(merges) && status == ORTHIC_OK; i++)
        status = add_merge(model, json_array_get(merges, i), (int32_t)i, &joined, error);
    free(joined.data);
    return status;
}

orthic_status bpe_check_kind(const json_t *json, orthic_error *error) {
    const json_t *type = json_object_get(json, "type");
    if (type ? !json_is_text(type, "BPE") : !json_object_get(json, "merges"))
        return FAIL(error, ORTHIC_BAD_DATA, "its model's type is %s; only BPE is supported",
                    json_describe(type).text);
    static const char *const lacking[] = {"dropout", "continuing_subword_prefix",
                                          "end_of_word_suffix"};
    for (int i = 0; i < COUNT_OF(lacking); i++) {
        const json_t *value = json_object_get(json, lacking[i]);
        if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) > 0)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "its model has %s %s; only BPE without that is supported", lacking[i],
                        json_describe(value).text);
    }
    return ORTHIC_OK;
}

static orthic_status read_vocab(bpe_model *model, bool *shares_ids, orthic_error *error) {
    if (json_object_size(model->vocab) == 0)
        return FAIL(error, ORTHIC_BAD_DATA, "its model has no vocab");
    const char *spelling;
    json_t *value;
    json_object_foreach (model->vocab, spelling, value) {
        if (!json_is_integer(value) || (uint64_t)json_integer_value(value) > MAX_TOKEN_ID)
            return FAIL(error, ORTHIC_BAD_DATA, "the id of '%.100s' is %s; it must be from 0 to %d",
                        spelling, json_describe(value).text, MAX_TOKEN_ID);
        model->size = (int32_t)max_i64(model->size, json_integer_value(value) + 1);
    }
    model->spellings = (const char **)calloc((size_t)model->size + 1, sizeof(const char *));
    if (!model->is_byte_level)
        model->of_character = calloc(CODE_POINTS, sizeof *model->of_character);
    if (!model->spellings || (!model->is_byte_level && !model->of_character))
        return OUT_OF_MEMORY(error, model->size * (int64_t)sizeof(const char *), "the vocabulary");
    json_object_foreach (model->vocab, spelling, value) {
        const int32_t id = (int32_t)json_integer_value(value);
        *shares_ids |= model->spellings[id] != NULL;
        model->spellings[id] = spelling;
        model->longest = max_i64(model->longest, (int64_t)strlen(spelling));
        const char *rest = spelling;
        const int32_t code = model->of_character && *rest ? next_code(&rest) : STRAY_BYTE;
        if (code >= 0 && !*rest)
            model->of_character[code] = id + 1;
    }
    return ORTHIC_OK;
}

static orthic_status find_bytes(bpe_model *model, bool falls_back, orthic_error *error) {
    for (int byte = 0; byte < 256; byte++) {
        char text[8];
        if (model->is_byte_level)
            bpe_spell(&(char){(char)byte}, 1, text);
        else
            snprintf(text, sizeof text, "<0x%02X>", (unsigned)byte);
        model->of_byte[byte] = model->is_byte_level || falls_back ? bpe_id(model, text) : NO_TOKEN;
        if (model->is_byte_level && falls_back && model->of_byte[byte] == NO_TOKEN)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "its model has byte_fallback; with ByteLevel that is supported only if "
                        "every byte has a token");
    }
    return ORTHIC_OK;
}

orthic_status bpe_read(json_t *json, bool is_byte_level, bpe_model *model, orthic_error *error) {
    *model = (bpe_model){.vocab = json_object_get(json, "vocab"),
                         .is_byte_level = is_byte_level,
                         .fuses_unknown = json_is_true(json_object_get(json, "fuse_unk")),
                         .tries_whole_words = json_is_true(json_object_get(json, "ignore_merges"))};
    bool shares_ids = false;
    TRY(read_vocab(model, &shares_ids, error));
    TRY(find_bytes(model, json_is_true(json_object_get(json, "byte_fallback")), error));
    const char *unknown = json_string_value(json_object_get(json, "unk_token"));
    model->unknown = bpe_id(model, unknown);
    model->lacks_unknown = unknown && model->unknown == NO_TOKEN && !is_byte_level;
    TRY(read_merges(json_object_get(json, "merges"), model, error));
    if (shares_ids) /* a merge then joins other spellings than its own */
        memset(model->joins, UINT8_MAX, model->rule_mask + 1);
    return ORTHIC_OK;
}

void bpe_free(bpe_model *model) {
    free((void *)model->spellings);
    free(model->of_character);
    free(model->rules);
    free(model->joins);
}
