#include "tokenizer/vocab_files.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "files/text.h"
#include "tokenizer/bpe/model.h"

static json_t *make_tokenizer(json_t *vocab, bool uses_regex) {
    json_t *step = json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false,
                             "trim_offsets", false, "use_regex", uses_regex);
    json_t *whole =
        json_pack("{ss s[] sO sO s{ss sO s[]}}", "version", "1.0", "added_tokens", "pre_tokenizer",
                  step, "decoder", step, "model", "type", "BPE", "vocab", vocab, "merges");
    json_decref(step);
    return whole;
}

/* These return nonzero without memory. The first takes over the reference to `spelling`. */
static int add_token(json_t *vocab, json_t *spellings, json_t *spelling) {
    const json_int_t id = (json_int_t)json_array_size(spellings);
    return json_array_append_new(spellings, spelling) ||
           json_object_set_new(vocab, json_string_value(spelling), json_integer(id));
}

static int add_bytes(json_t *vocab, json_t *spellings) {
    int failures = 0;
    for (int byte = 0; byte < BYTE_TOKENS; byte++) {
        char spelling[8];
        bpe_spell(&(char){(char)byte}, 1, spelling);
        failures |= add_token(vocab, spellings, json_string(spelling));
    }
    return failures;
}

/* No byte is spelled with a space, so one may part the two tokens, as all versions of `tokenizers`
 * expect. */
static int add_merge(json_t *vocab, json_t *spellings, json_t *merges, token_pair pair) {
    const char *left = json_string_value(json_array_get(spellings, (size_t)pair.left)),
               *right = json_string_value(json_array_get(spellings, (size_t)pair.right));
    return json_array_append_new(merges, json_pack("s++", left, " ", right)) ||
           add_token(vocab, spellings, json_pack("s+", left, right));
}

static int add_special(json_t *vocab, json_t *spellings, json_t *added, const char *text) {
    return json_array_append_new(added,
                                 json_pack("{sI ss sb sb sb sb sb}", "id",
                                           (json_int_t)json_array_size(spellings), "content", text,
                                           "single_word", false, "lstrip", false, "rstrip", false,
                                           "normalized", false, "special", true)) ||
           add_token(vocab, spellings, json_string(text));
}

static json_t *make_learned(const learned_vocabulary *learned, bool uses_regex) {
    json_t *vocab = json_object(), *spellings = json_array(),
           *whole = make_tokenizer(vocab, uses_regex),
           *merges = json_object_get(json_object_get(whole, "model"), "merges");
    int failures = add_bytes(vocab, spellings) || !whole;
    for (int64_t i = 0; !failures && i < learned->merge_count; i++)
        failures = add_merge(vocab, spellings, merges, learned->merges[i]);
    for (int64_t i = 0; !failures && i < learned->special_count; i++)
        failures = add_special(vocab, spellings, json_object_get(whole, "added_tokens"),
                               learned->specials[i]);
    json_decref(vocab);
    json_decref(spellings);
    if (failures)
        json_decref(whole);
    return failures ? NULL : whole;
}

json_t *vocab_of_bytes(void) { return make_learned(&(learned_vocabulary){0}, false); }

json_t *vocab_of_merges(const learned_vocabulary *learned) { return make_learned(learned, true); }

static orthic_status read_merges(const char *path, const byte_buffer *text, json_t *merges,
                                 orthic_error *error) {
    TRY(check_not_pointer(path, text->data, text->count, error));
    for (int64_t at = 0, number = 1; at < text->count; at++, number++) {
        const char *line = text->data + at;
        const size_t length = strcspn(line, "\n"), first = strcspn(line, " \n");
        at += (int64_t)length;
        if (length == 0 || strncmp(line, "#version", 8) == 0)
            continue;
        if (first == length || memchr(line + first + 1, ' ', length - first - 1) ||
            utf8_valid_length(line, (int64_t)length) != (int64_t)length)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "%s, line %" PRId64 ": a merge must be two tokens with a space between",
                        path, number);
        if (json_array_append_new(merges, json_stringn_nocheck(line, length)) != 0)
            return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", path);
    }
    return ORTHIC_OK;
}

orthic_status vocab_files_read(const char *folder, json_t **tokenizer, orthic_error *error) {
    const path_text vocab_path = path_join(folder, VOCAB_FILE),
                    merges_path = path_join(folder, MERGES_FILE);
    byte_buffer vocab_text = {0}, merges_text = {0};
    json_t *vocab = NULL;
    *tokenizer = NULL;
    orthic_status status = text_read(vocab_path.text, MAX_TOKENIZER_FILE_BYTES, &vocab_text, error);
    if (status == ORTHIC_OK)
        status = text_read(merges_path.text, MAX_TOKENIZER_FILE_BYTES, &merges_text, error);
    if (status == ORTHIC_OK)
        status = tokenizer_json_parse(vocab_path.text, &vocab_text, &vocab, error);
    if (status == ORTHIC_OK && !(*tokenizer = make_tokenizer(vocab, true)))
        status = FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", vocab_path.text);
    if (status == ORTHIC_OK)
        status =
            read_merges(merges_path.text, &merges_text,
                        json_object_get(json_object_get(*tokenizer, "model"), "merges"), error);
    json_decref(vocab);
    free(vocab_text.data);
    free(merges_text.data);
    return status;
}
