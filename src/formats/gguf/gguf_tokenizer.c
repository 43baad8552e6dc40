#include "formats/gguf/gguf_tokenizer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "files/text.h"
#include "formats/gguf/gguf_sentencepiece.h"

#define PREFIX "tokenizer.ggml."

enum {
    TOKEN_NORMAL = 1,
    TOKEN_CONTROL = 3,
    TOKEN_USER_DEFINED = 4,
    TOKEN_UNUSED = 5,
    TOKEN_BYTE = 6
};

/* GGUF stores no patterns, only the name of a pre-tokenizer that llama.cpp has built in. `steps`
 * are as describe_steps writes them. */
static const struct {
    const char *name, *steps;
    bool tries_whole_words, needs_nfc;
} known_pretokenizers[] = {
    {.name = "olmo", .steps = "ByteLevel", .needs_nfc = true},
    {.name = "gpt-2", .steps = "ByteLevel"},
    {.name = "smollm", .steps = "Digits, ByteLevel"},
    {.name = "llama-bpe", .steps = WORDS_WITH("\\p{N}{1,3}"), .tries_whole_words = true},
    {.name = "smaug-bpe", .steps = WORDS_WITH("\\p{N}{1,3}")},
    {.name = "qwen2", .steps = WORDS_WITH("\\p{N}")},
};

typedef struct {
    char text[1024];
} steps_text;

/* Appends each step that cuts text: its pattern, or else its kind. */
static void describe_steps(const json_t *step, steps_text *to) {
    const json_t *steps = json_object_get(step, "pretokenizers"),
                 *type = json_object_get(step, "type");
    for (size_t i = 0; i < json_array_size(steps); i++)
        describe_steps(json_array_get(steps, i), to);
    if (steps || json_is_false(json_object_get(step, "use_regex")))
        return;
    const char *pattern =
        json_string_value(json_object_get(json_object_get(step, "pattern"), "Regex"));
    const bool joins_digits =
        json_is_text(type, "Digits") && !json_is_true(json_object_get(step, "individual_digits"));
    const json_t *behavior = json_object_get(step, "behavior");
    const bool is_isolated = !behavior || json_is_text(behavior, "Isolated");
    TEXT_APPEND(to->text, "%s%s%s%s%s", *to->text ? ", " : "",
                pattern ? pattern : json_string_value(type), joins_digits ? " in runs" : "",
                is_isolated ? "" : " as ", is_isolated ? "" : json_string_value(behavior));
}

static orthic_status add_pretokenizer(gguf_header *h, const text_tokenizer *opened, bool has_merges,
                                      orthic_error *error) {
    for (int i = 0; i < opened->normalizer.count; i++)
        if (opened->normalizer.steps[i].kind != NORMALIZE_NFC)
            return FAIL(error, ORTHIC_BAD_DATA, "its normalizer has Prepend or Replace");
    steps_text steps = {""};
    describe_steps(json_object_get(opened->json, "pre_tokenizer"), &steps);
    /* Without merges every byte is a token, wherever the text is cut. */
    bool is_bytes = !has_merges && !opened->model.tries_whole_words;
    for (int i = 0; i < opened->cutter.count; i++)
        is_bytes &= opened->cutter.steps[i].behavior != SPLIT_REMOVED &&
                    !opened->cutter.steps[i].is_metaspace;
    for (int i = 0; i < COUNT_OF(known_pretokenizers); i++) {
        const bool is_same =
            strcmp(steps.text, known_pretokenizers[i].steps) == 0 &&
            opened->model.tries_whole_words == known_pretokenizers[i].tries_whole_words;
        if ((is_bytes || is_same) &&
            (!known_pretokenizers[i].needs_nfc || opened->normalizer.count > 0)) {
            gguf_add_text(h, PREFIX, "model", "gpt2");
            gguf_add_text(h, PREFIX, "pre", known_pretokenizers[i].name);
            return ORTHIC_OK;
        }
    }
    return FAIL(error, ORTHIC_BAD_DATA,
                "its pre_tokenizer (%.300s%s) is not that of GPT-2, OLMo, SmolLM, Llama 3 or Qwen2",
                *steps.text ? steps.text : "no pattern",
                opened->model.tries_whole_words ? ", with ignore_merges" : "");
}

static orthic_status check_options(const gguf_tokenizer *t, orthic_error *error) {
    const text_tokenizer *opened = t->opened;
    const token_marks *after = &opened->after;
    const bool ends_otherwise =
        after->count > 1 ||
        (after->count == 1 && (t->stop_count == 0 || after->ids[0] != t->stop_ids[0]));
    const char *cause = opened->cutter.adds_space ? "add_prefix_space"
                        : opened->splits_special  ? "split_special_tokens"
                        : opened->before.count > 1 || ends_otherwise
                            ? "a post_processor that adds more than a bos_token and an eos_token"
                            : NULL;
    if (cause)
        return FAIL(error, ORTHIC_BAD_DATA, "it has %s", cause);
    for (int64_t i = 0; i < opened->added.count; i++) {
        const added_token *token = &opened->added.tokens[i];
        if (token->strips_left || token->strips_right || token->is_single_word)
            return FAIL(error, ORTHIC_BAD_DATA, "its added token '%.100s' has %s", token->text,
                        token->strips_left    ? "lstrip"
                        : token->strips_right ? "rstrip"
                                              : "single_word");
    }
    return ORTHIC_OK;
}

/* `escaped` is as in tokenizer_json.h. A `second` one follows it after a space. */
static void append_spelling(gguf_header *h, const char *escaped, const char *second,
                            byte_buffer *text) {
    text->count = 0;
    if (tokenizer_json_unescape(escaped, text, NULL) ||
        (second &&
         (buffer_append(text, " ", 1, NULL) || tokenizer_json_unescape(second, text, NULL))))
        h->lacks_memory = true;
    else
        gguf_append_string(h, text->data ? text->data : "", text->count);
}

static const char *spelling_of(const text_tokenizer *opened, int32_t id, int32_t *type) {
    const added_token *token = tokenizer_added(opened, id);
    const char *spelling = token ? token->text : tokenizer_spelling(opened, id);
    *type = !spelling           ? TOKEN_UNUSED
            : !token            ? TOKEN_NORMAL
            : token->is_special ? TOKEN_CONTROL
                                : TOKEN_USER_DEFINED;
    if (opened->model.is_byte_level || !spelling)
        return spelling;
    if (sentencepiece_is_byte(&opened->model, id))
        *type = TOKEN_BYTE;
    /* llama.cpp prints U+2581 as a space only in a normal token. */
    if (*type == TOKEN_USER_DEFINED && strstr(spelling, SPACE_MARK) &&
        bpe_id(&opened->model, spelling) == id)
        *type = TOKEN_NORMAL;
    return spelling;
}

static void add_vocabulary(gguf_header *h, const gguf_tokenizer *t) {
    byte_buffer text = {0};
    int32_t type;
    gguf_add_array(h, PREFIX, "tokens", GGUF_STRING, t->vocab_size);
    for (int32_t id = 0; id < t->vocab_size; id++) {
        const char *spelling = spelling_of(t->opened, id, &type);
        char unused[32];
        snprintf(unused, sizeof unused, "[PAD%" PRId32 "]", id);
        append_spelling(h, spelling ? spelling : unused, NULL, &text);
    }
    gguf_add_array(h, PREFIX, "token_type", GGUF_INT32, t->vocab_size);
    for (int32_t id = 0; id < t->vocab_size; id++) {
        spelling_of(t->opened, id, &type);
        gguf_append(h, &type, sizeof type);
    }
    free(text.data);
}

static void add_merges(gguf_header *h, const json_t *merges) {
    byte_buffer text = {0};
    gguf_add_array(h, PREFIX, "merges", GGUF_STRING, (int64_t)json_array_size(merges));
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const json_t *merge = json_array_get(merges, i);
        append_spelling(h,
                        json_string_value(json_is_array(merge) ? json_array_get(merge, 0) : merge),
                        json_string_value(json_array_get(merge, 1)), &text);
    }
    free(text.data);
}

/* Without the keys, llama.cpp takes token 11 for the start and the end of a text. */
static void add_special_tokens(gguf_header *h, const gguf_tokenizer *t) {
    static const char *const keys[GGUF_STOP_KEYS] = {"eos_token_id", "eot_token_id",
                                                     "eom_token_id"};
    const int32_t end = t->stop_count > 0 ? t->stop_ids[0] : 0, start = t->opened->start_of_text;
    gguf_add_count(h, PREFIX, "bos_token_id",
                   start != NO_TOKEN && start < t->vocab_size ? start : end);
    gguf_add_count(h, PREFIX, keys[0], end);
    for (int64_t i = 1; i < min_i64(t->stop_count, GGUF_STOP_KEYS); i++)
        gguf_add_count(h, PREFIX, keys[i], t->stop_ids[i]);
    gguf_add_switch(h, PREFIX, "add_bos_token", t->opened->before.count > 0);
    gguf_add_switch(h, PREFIX, "add_eos_token", t->opened->after.count > 0);
}

static void add_templates(gguf_header *h, const gguf_tokenizer *t) {
    static const char tool_use[] = "tool_use";
    if (t->chat_template)
        gguf_add_text(h, "tokenizer.", "chat_template", t->chat_template);
    if (!t->tool_template)
        return;
    gguf_add_text(h, "tokenizer.chat_template.", tool_use, t->tool_template);
    gguf_add_array(h, "tokenizer.", "chat_templates", GGUF_STRING, 1);
    gguf_append_string(h, tool_use, sizeof tool_use - 1);
}

static orthic_status add_byte_level(gguf_header *h, const gguf_tokenizer *t, orthic_error *error) {
    tokenizer_documents documents; /* an open tokenizer no longer has the JSON of its merges */
    orthic_status status = tokenizer_files_parse(t->files, &documents, error);
    const json_t *merges = json_object_get(json_object_get(documents.tokenizer, "model"), "merges");
    if (status == ORTHIC_OK)
        status = add_pretokenizer(h, t->opened, json_array_size(merges) > 0, error);
    if (status == ORTHIC_OK)
        add_merges(h, merges);
    tokenizer_documents_free(&documents);
    return status;
}

orthic_status gguf_add_tokenizer(gguf_header *h, const gguf_tokenizer *t, gguf_caveats *caveats,
                                 orthic_error *error) {
    const text_tokenizer *opened = t->opened;
    *caveats = (gguf_caveats){0};
    orthic_status status = check_options(t, error);
    if (status == ORTHIC_OK)
        status = opened->model.is_byte_level ? add_byte_level(h, t, error)
                                             : gguf_add_sentencepiece(h, opened, t->vocab_size,
                                                                      &caveats->adds_spaces, error);
    if (status == ORTHIC_BAD_DATA) {
        error_prefix(error, status, "GGUF cannot express the tokenizer %s: ", t->files->path.text);
        error_suffix(error, status, "; export to a folder instead");
    }
    TRY(status);
    for (int i = 0; i < opened->normalizer.count; i++)
        caveats->lacks_nfc |= opened->normalizer.steps[i].kind == NORMALIZE_NFC;
    add_vocabulary(h, t);
    add_special_tokens(h, t);
    add_templates(h, t);
    gguf_add_switch(h, PREFIX, "clean_spaces", false);
    return ORTHIC_OK;
}
