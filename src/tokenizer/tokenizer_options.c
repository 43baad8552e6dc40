#include "tokenizer/tokenizer_options.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "tokenizer/added_tokens.h"

#define EXTRA "extra_special_tokens"
#define ADDITIONAL "additional_special_tokens" /* the same, in transformers 4 */

/* In the order in which new ones get their ids. */
static const char *const standard_keys[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                            "pad_token", "cls_token", "mask_token"};

typedef struct {
    tokenizer_documents *documents;
    tokenizer_class kind;
    json_t *named;    /* from a key, such as eos_token, to its token */
    json_t *numbered; /* from an id, as text, to its token */
    added_list added;
} merging;

static orthic_status check_memory(int failures, orthic_error *error) {
    return failures ? FAIL(error, ORTHIC_NO_MEMORY, "no memory for the tokenizer") : ORTHIC_OK;
}

/* As Python judges it. */
static bool is_truthy(const json_t *value) {
    return json_is_true(value) || json_array_size(value) || json_object_size(value) ||
           json_string_length(value) || json_number_value(value) != 0;
}

/* Whether we put the class's steps in the place of the file's. */
static bool is_rebuilt(const merging *m) {
    return m->kind != CLASS_GENERIC && m->kind != CLASS_GPT2;
}

static orthic_status read_class(merging *m, orthic_error *error) {
    const tokenizer_documents *d = m->documents;
    const json_t *name = json_object_get(d->options, "tokenizer_class");
    m->kind = class_named(name);
    if (d->is_converted && m->kind != CLASS_GPT2 && m->kind != CLASS_QWEN2 &&
        m->kind != CLASS_GPT_NEOX)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its tokenizer_class is %s; without a tokenizer.json only " GPT2_CLASS
                    ", " QWEN2_CLASS " and GPTNeoXTokenizer are supported",
                    json_describe(name).text);
    if ((m->kind == CLASS_UNKNOWN || m->kind == CLASS_LLAMA) && options_have_auto_map(d->options))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the tokenizer_config.json beside it has an auto_map; custom code is not "
                    "supported");
    if (!is_truthy(name) || (m->kind == CLASS_LLAMA && d->has_byte_level))
        m->kind = CLASS_GENERIC;
    return m->kind != CLASS_UNKNOWN
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA,
                      "its tokenizer_class is %s, which is not supported; to use the file as it "
                      "is, set that to " GENERIC_CLASS " in tokenizer_config.json",
                      json_describe(name).text);
}

/* These put another file or part in the place of ours. */
static orthic_status check_keys(const json_t *options, orthic_error *error) {
    static const char *const lacking[] = {"fast_tokenizer_files", "gguf_file", "init_inputs",
                                          "post_processor",       "vocab",     "merges"};
    for (int i = 0; i < COUNT_OF(lacking); i++)
        if (is_truthy(json_object_get(options, lacking[i])))
            return FAIL(error, ORTHIC_BAD_DATA,
                        "the tokenizer_config.json beside it has %s, which is not supported",
                        lacking[i]);
    return ORTHIC_OK;
}

static bool is_custom_key(const char *key) {
    for (int i = 0; i < COUNT_OF(standard_keys); i++)
        if (strcmp(key, standard_keys[i]) == 0)
            return false;
    return strlen(key) >= 6 && strcmp(key + strlen(key) - 6, "_token") == 0;
}

/* The functions that return an int return nonzero without memory. */

/* Moves the extra tokens to `custom`, if they have names. */
static int take_named_extras(json_t *options, json_t *custom) {
    json_t *extra = json_object_get(options, EXTRA);
    return json_is_object(extra) &&
           (json_object_update(custom, extra) || json_object_del(options, EXTRA));
}

/* special_tokens_map.json overrules the options, but for the lists of extra tokens. */
static int merge_special_tokens(const tokenizer_documents *d, json_t *custom) {
    json_t *options = d->options, *additional = json_object_get(options, ADDITIONAL), *value;
    const char *key;
    void *spare;
    int failures = 0;
    if (additional && !is_truthy(json_object_get(options, EXTRA)))
        failures |=
            json_object_set(options, EXTRA, additional) || json_object_del(options, ADDITIONAL);
    json_object_foreach_safe (options, spare, key, value)
        if (is_custom_key(key) && json_is_string(value))
            failures |= json_object_set(custom, key, value) || json_object_del(options, key);
    failures |= take_named_extras(options, custom);
    json_object_foreach (d->special_tokens, key, value) {
        json_t *old = json_object_get(options, key);
        failures |= strcmp(key, EXTRA) == 0 && json_is_array(old) && json_is_array(value)
                        ? json_array_extend(old, value)
                        : json_object_set(options, key, value);
    }
    return failures | take_named_extras(options, custom);
}

static int gather_named(merging *m) {
    json_t *options = m->documents->options, *custom = json_object(), *value;
    json_t *padding = json_object_get(m->documents->tokenizer, "padding");
    const char *key;
    int failures = !custom || merge_special_tokens(m->documents, custom);
    if (m->kind != CLASS_GPT2 && !class_token(m->kind, "pad_token") &&
        !json_object_get(options, "pad_token") && (value = json_object_get(padding, "pad_token")))
        failures |= json_object_set(options, "pad_token", value);
    for (int i = 0; i < COUNT_OF(standard_keys); i++) {
        const char *name = standard_keys[i], *preset = class_token(m->kind, name);
        value = json_object_get(options, name);
        if (!json_is_unset(value))
            failures |= json_object_set(m->named, name, value);
        if (value || !preset)
            continue;
        failures |= json_object_set_new(m->named, name, json_string(preset));
        /* A model may lack that default of GPT-2's class, so it stays unnamed. */
        if (m->kind != CLASS_GPT2 || strcmp(name, "eos_token") != 0)
            failures |= json_object_set_new(options, name, json_string(preset));
    }
    json_object_foreach (options, key, value)
        if (is_custom_key(key) && token_text(value))
            failures |= json_object_set(m->named, key, value);
    failures |= json_object_update(m->named, custom);
    json_decref(custom);
    return failures;
}

static bool is_named(const merging *m, const char *text) {
    const char *key;
    json_t *token;
    json_object_foreach (m->named, key, token)
        if (text && token_text(token) && strcmp(text, token_text(token)) == 0)
            return true;
    return false;
}

/* Whether a token of added_tokens.json counts as special. */
static bool is_listed_as_special(const merging *m, const char *text) {
    const json_t *options = m->documents->options, *extra = json_object_get(options, EXTRA);
    const size_t standard = COUNT_OF(standard_keys);
    for (size_t i = 0; i < standard + json_array_size(extra); i++) {
        const char *other = token_text(i < standard ? json_object_get(options, standard_keys[i])
                                                    : json_array_get(extra, i - standard));
        if (other && strcmp(text, other) == 0)
            return true;
    }
    return false;
}

/* Takes over the reference to `token`. */
static int set_numbered(merging *m, const json_t *id, json_t *token) {
    char key[24];
    snprintf(key, sizeof key, "%" JSON_INTEGER_FORMAT, json_integer_value(id));
    return json_object_set_new(m->numbered, key, token);
}

/* Without an added_tokens_decoder: added_tokens.json, and over it the tokenizer's own list. */
static orthic_status gather_numbered(merging *m, orthic_error *error) {
    json_t *decoder = json_object_get(m->documents->options, "added_tokens_decoder"), *value;
    if (decoder && !json_is_object(decoder))
        return FAIL(error, ORTHIC_BAD_DATA, "added_tokens_decoder is %s; it must be an object",
                    json_describe(decoder).text);
    if (decoder)
        return check_memory(json_object_update(m->numbered, decoder), error);
    const char *text;
    int failures = 0;
    json_object_foreach (m->documents->added_tokens, text, value) {
        if (!json_is_integer(value))
            return FAIL(error, ORTHIC_BAD_DATA, "added_tokens.json gives '%.100s' the id %s", text,
                        json_describe(value).text);
        const bool special = is_listed_as_special(m, text);
        failures |= set_numbered(
            m, value,
            json_pack("{ss sb sb}", "content", text, "special", special, "normalized", !special));
    }
    size_t index;
    json_array_foreach (m->added.list, index, value)
        failures |= set_numbered(m, json_object_get(value, "id"), json_incref(value));
    return check_memory(failures, error);
}

typedef struct {
    long long id;
    const json_t *token;
} numbered_token;

static int by_id(const void *a, const void *b) {
    const long long first = ((const numbered_token *)a)->id,
                    second = ((const numbered_token *)b)->id;
    return (first > second) - (first < second);
}

/* Their ids only put them in order. */
static orthic_status add_numbered(merging *m, orthic_error *error) {
    numbered_token *tokens = calloc(json_object_size(m->numbered) + 1, sizeof *tokens);
    if (!tokens)
        return check_memory(1, error);
    size_t count = 0;
    const char *key;
    json_t *token;
    json_object_foreach (m->numbered, key, token)
        tokens[count++] = (numbered_token){.id = strtoll(key, NULL, 10), .token = token};
    qsort(tokens, count, sizeof *tokens, by_id);
    orthic_status status = ORTHIC_OK;
    for (size_t i = 0; i < count && status == ORTHIC_OK; i++) {
        const bool special = json_is_true(json_object_get(tokens[i].token, "special")) ||
                             is_named(m, token_text(tokens[i].token));
        status = added_list_add(&m->added, tokens[i].token, special, !special, error);
    }
    free(tokens);
    return status;
}

static orthic_status add_if_new(merging *m, const char *key, const json_t *token, bool special,
                                orthic_error *error) {
    if (!token_text(token))
        return FAIL(error, ORTHIC_BAD_DATA, "%.100s has %s, which is no token", key,
                    json_describe(token).text);
    if (m->kind == CLASS_QWEN2) /* it adds them all again, without their flags */
        return added_list_add(&m->added,
                              json_is_object(token) ? json_object_get(token, "content") : token,
                              true, false, error);
    return json_object_get(m->added.by_text, token_text(token))
               ? ORTHIC_OK
               : added_list_add(&m->added, token, special, !special, error);
}

static orthic_status add_special(merging *m, orthic_error *error) {
    const json_t *options = m->documents->options;
    const char *key;
    json_t *token;
    json_object_foreach (m->named, key, token)
        TRY(add_if_new(m, key, token, true, error));
    key = json_object_get(options, EXTRA) ? EXTRA : ADDITIONAL;
    size_t index;
    json_array_foreach (json_object_get(options, key), index, token) {
        const bool is_plain =
            json_object_get(token, "__type") && !json_is_true(json_object_get(token, "special"));
        TRY(add_if_new(m, key, token, !is_plain, error));
    }
    return ORTHIC_OK;
}

/* Appends a token to a template, if `wish` is set and the token has a name. */
static int append_mark(const merging *m, json_t *template, const char *wish, const char *key) {
    const char *text = token_text(json_object_get(m->named, key));
    if (!text || !*text || !is_truthy(json_object_get(m->documents->options, wish)))
        return 0;
    json_t *id = json_object_get(json_object_get(m->added.by_text, text), "id");
    return json_array_append_new(
               json_object_get(template, "single"),
               json_pack("{s{ss si}}", "SpecialToken", "id", text, "type_id", 0)) ||
           json_object_set_new(json_object_get(template, "special_tokens"), text,
                               json_pack("{ss s[O] s[s]}", "id", text, "ids", id, "tokens", text));
}

static int append_sequence(json_t *parts, const char *name, int type) {
    return json_array_append_new(parts,
                                 json_pack("{s{ss si}}", "Sequence", "id", name, "type_id", type));
}

/* add_bos_token and add_eos_token count only in a folder that has no tokenizer.json. */
static int make_template(const merging *m) {
    json_t *template = json_pack("{ss s[] s[] s{}}", "type", "TemplateProcessing", "single", "pair",
                                 "special_tokens");
    json_t *single = json_object_get(template, "single"), *pair = json_object_get(template, "pair");
    const int failures = append_mark(m, template, "add_bos_token", "bos_token") ||
                         append_sequence(single, "A", 0) ||
                         append_mark(m, template, "add_eos_token", "eos_token") ||
                         json_array_extend(pair, single) || append_sequence(pair, "B", 1);
    return failures | json_object_set_new(m->documents->tokenizer, "post_processor", template);
}

/* GPT-2's class overrules the file's add_prefix_space. */
static int apply_gpt2(const merging *m) {
    tokenizer_documents *d = m->documents;
    json_t *step = json_object_get(d->tokenizer, "pre_tokenizer");
    const bool adds_space = json_is_true(json_object_get(d->options, "add_prefix_space"));
    const bool is_byte_level = json_is_text(json_object_get(step, "type"), "ByteLevel");
    const json_t *model = json_object_get(d->tokenizer, "model");
    d->differs_from_class = !is_byte_level || json_is_false(json_object_get(step, "use_regex")) ||
                            json_is_true(json_object_get(model, "ignore_merges")) ||
                            !json_is_unset(json_object_get(model, "unk_token"));
    int failures = 0;
    if (is_byte_level && json_is_true(json_object_get(step, "add_prefix_space")) != adds_space) {
        failures |= json_object_set_new(step, "add_prefix_space", json_boolean(adds_space));
        d->is_changed = true;
    }
    return failures;
}

static int apply_class(const merging *m) {
    tokenizer_documents *d = m->documents;
    int failures = m->kind == CLASS_GPT2 && apply_gpt2(m);
    if (is_rebuilt(m))
        failures |= class_apply_steps(m->kind, d->options, d->tokenizer, &d->differs_from_class);
    const json_t *processor = json_object_get(d->tokenizer, "post_processor");
    if (m->kind == CLASS_GPT_NEOX && !json_is_unset(processor) &&
        !json_is_text(json_object_get(processor, "type"), "ByteLevel")) { /* it drops a template */
        failures |= json_object_set_new(d->tokenizer, "post_processor", json_null());
        d->differs_from_class = true;
    }
    d->is_changed |= is_rebuilt(m) && d->differs_from_class;
    return failures || (d->is_converted && make_template(m));
}

static orthic_status apply(merging *m, orthic_error *error) {
    tokenizer_documents *d = m->documents;
    TRY(read_class(m, error));
    TRY(check_keys(d->options, error));
    const bool keeps_own = !is_rebuilt(m) || !json_object_get(d->options, "added_tokens_decoder");
    TRY(added_list_open(d->tokenizer, keeps_own, &m->added, error));
    d->own_added = json_array_size(m->added.list);
    TRY(check_memory(!m->named || !m->numbered || gather_named(m), error));
    TRY(gather_numbered(m, error));
    TRY(add_numbered(m, error));
    TRY(add_special(m, error));
    d->is_changed = !json_equal(m->added.list, json_object_get(d->tokenizer, "added_tokens"));
    return check_memory(
        json_object_set(d->tokenizer, "added_tokens", m->added.list) || apply_class(m), error);
}

orthic_status tokenizer_options_apply(tokenizer_documents *documents, orthic_error *error) {
    merging m = {.documents = documents, .named = json_object(), .numbered = json_object()};
    const orthic_status status = apply(&m, error);
    added_list_free(&m.added);
    json_decref(documents->named);
    documents->named = m.named;
    json_decref(m.numbered);
    return status;
}

void tokenizer_documents_free(tokenizer_documents *documents) {
    json_decref(documents->tokenizer);
    json_decref(documents->options);
    json_decref(documents->special_tokens);
    json_decref(documents->added_tokens);
    json_decref(documents->named);
    *documents = (tokenizer_documents){0};
}
