#include "tokenizer/added_tokens.h"

#include "base/sizes.h"

static bool flag_of(const json_t *token, const char *name, bool preset) {
    const json_t *value = json_object_get(token, name);
    return json_is_unset(value) ? preset : json_is_true(value);
}

orthic_status added_list_add(added_list *added, const json_t *token, bool special, bool normalized,
                             orthic_error *error) {
    const char *text = token_text(token);
    if (!text)
        return FAIL(error, ORTHIC_BAD_DATA, "the added token %s needs a content",
                    json_describe(token).text);
    if (!*text)
        return ORTHIC_OK;
    json_t *old = json_object_get(added->by_text, text);
    const json_t *id = old ? json_object_get(old, "id") : json_object_get(added->vocab, text);
    json_t *entry =
        json_pack("{sI ss sb sb sb sb sb}", "id", id ? json_integer_value(id) : added->next_id++,
                  "content", text, "single_word", flag_of(token, "single_word", false), "lstrip",
                  flag_of(token, "lstrip", false), "rstrip", flag_of(token, "rstrip", false),
                  "normalized", flag_of(token, "normalized", normalized), "special",
                  special || flag_of(token, "special", false) || flag_of(old, "special", false));
    const bool failed =
        old ? json_object_update(old, entry)
            : json_array_append(added->list, entry) || json_object_set(added->by_text, text, entry);
    json_decref(entry);
    return failed ? FAIL(error, ORTHIC_NO_MEMORY, "no memory for the added tokens") : ORTHIC_OK;
}

orthic_status added_list_open(const json_t *tokenizer, bool keeps_own, added_list *added,
                              orthic_error *error) {
    const json_t *vocab = json_object_get(json_object_get(tokenizer, "model"), "vocab"),
                 *own = keeps_own ? json_object_get(tokenizer, "added_tokens") : NULL;
    *added = (added_list){.vocab = vocab,
                          .list = json_array(),
                          .by_text = json_object(),
                          .next_id = (json_int_t)json_object_size(vocab)};
    if (!added->list || !added->by_text)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the added tokens");
    for (size_t i = 0; i < json_array_size(own); i++)
        TRY(added_list_add(added, json_array_get(own, i), false, false, error));
    /* Tokens from other files follow the largest of these ids, even in a vocabulary with gaps. */
    for (size_t i = 0; i < json_array_size(added->list); i++) {
        const json_t *id = json_object_get(json_array_get(added->list, i), "id");
        added->next_id = max_i64(added->next_id, min_i64(json_integer_value(id), INT32_MAX) + 1);
    }
    return ORTHIC_OK;
}

void added_list_free(added_list *added) {
    json_decref(added->list);
    json_decref(added->by_text);
}
