#include "tokenizer/tokenizer_classes.h"

#include <string.h>

#include "base/sizes.h"
#include "tokenizer/tokenizer_json.h"

#define END_OF_TEXT "<|endoftext|>"

tokenizer_class class_named(const json_t *name) {
    static const struct {
        const char *name;
        tokenizer_class kind;
    } known[] = {{.name = "PreTrainedTokenizer", .kind = CLASS_GENERIC},
                 {.name = "TokenizersBackend", .kind = CLASS_GENERIC},
                 {.name = "BloomTokenizer", .kind = CLASS_GENERIC},
                 {.name = GPT2_CLASS, .kind = CLASS_GPT2},
                 {.name = "CodeGenTokenizer", .kind = CLASS_GPT2},
                 {.name = QWEN2_CLASS, .kind = CLASS_QWEN2},
                 {.name = "GPTNeoXTokenizer", .kind = CLASS_GPT_NEOX},
                 {.name = "GemmaTokenizer", .kind = CLASS_GEMMA},
                 {.name = "LlamaTokenizer", .kind = CLASS_LLAMA}};
    const char *text = json_string_value(name);
    for (int i = 0; text && i < COUNT_OF(known); i++) {
        const size_t length = strlen(known[i].name);
        if (strncmp(text, known[i].name, length) == 0 &&
            (!text[length] || strcmp(text + length, "Fast") == 0))
            return known[i].kind;
    }
    return CLASS_UNKNOWN;
}

bool options_have_auto_map(const json_t *options) {
    const json_t *code = json_object_get(options, "auto_map");
    return json_is_array(code) || !json_is_unset(json_object_get(code, "AutoTokenizer"));
}

const char *class_of_config(const json_t *config, const json_t *options) {
    static const struct {
        const char *type, *name;
        bool overrules; /* a class that the files name */
    } defaults[] = {{.type = "gpt2", .name = GPT2_CLASS},
                    {.type = "qwen2", .name = QWEN2_CLASS, .overrules = true},
                    {.type = "qwen3", .name = QWEN2_CLASS},
                    {.type = "qwen3_moe", .name = QWEN2_CLASS},
                    {.type = "olmoe", .name = "GPTNeoXTokenizer"},
                    {.type = "gemma3", .name = "GemmaTokenizer"},
                    {.type = "gemma3_text", .name = "GemmaTokenizer"},
                    {.type = "mistral", .name = GENERIC_CLASS, .overrules = true}};
    const json_t *own = json_object_get(options, "tokenizer_class");
    const bool has_own = json_string_length(own) > 0;
    const char *name =
        has_own ? NULL : json_string_value(json_object_get(config, "tokenizer_class"));
    for (int i = 0; i < COUNT_OF(defaults); i++)
        if (json_is_text(json_object_get(config, "model_type"), defaults[i].type) &&
            ((!has_own && !name) || (defaults[i].overrules && !options_have_auto_map(options))))
            name = defaults[i].name;
    return name && !json_is_text(own, name) ? name : NULL;
}

const char *class_token(tokenizer_class kind, const char *key) {
    static const char *const keys[] = {"bos_token", "eos_token", "unk_token", "pad_token",
                                       "mask_token"};
    static const char *const tokens[CLASS_UNKNOWN + 1][COUNT_OF(keys)] = {
        [CLASS_GPT2] = {END_OF_TEXT, END_OF_TEXT, END_OF_TEXT},
        [CLASS_QWEN2] = {NULL, END_OF_TEXT, END_OF_TEXT, END_OF_TEXT},
        [CLASS_GPT_NEOX] = {END_OF_TEXT, END_OF_TEXT, END_OF_TEXT, "<|padding|>"},
        [CLASS_GEMMA] = {"<bos>", "<eos>", "<unk>", "<pad>", "<mask>"},
        [CLASS_LLAMA] = {"<s>", "</s>", "<unk>"}};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return tokens[kind][i];
    return NULL;
}

/* The functions that make JSON give NULL without memory. */

static json_t *byte_level(bool adds_space, bool uses_regex) {
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", adds_space,
                     "trim_offsets", true, "use_regex", uses_regex);
}

static json_t *split(const char *kind, const char *pattern, const char *behavior) {
    return json_pack("{ss s{ss} ss sb}", "type", "Split", "pattern", kind, pattern, "behavior",
                     behavior, "invert", false);
}

static json_t *replace(const char *pattern, const char *content) {
    return json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String", pattern, "content",
                     content);
}

static json_t *fallback_decoder(bool strips) {
    json_t *decoder = json_pack("{ss s[o {ss} {ss}]}", "type", "Sequence", "decoders",
                                replace(SPACE_MARK, " "), "type", "ByteFallback", "type", "Fuse");
    if (strips && json_array_append_new(json_object_get(decoder, "decoders"),
                                        json_pack("{ss ss si si}", "type", "Strip", "content", " ",
                                                  "start", 1, "stop", 0)) != 0)
        json_decref(decoder), decoder = NULL;
    return decoder;
}

static json_t *steps_of(tokenizer_class kind, const json_t *options) {
    const json_t *wish = json_object_get(options, "add_prefix_space");
    const bool adds_space = json_is_unset(wish) ? kind == CLASS_LLAMA : json_is_true(wish);
    if (kind == CLASS_GEMMA)
        return json_pack("{so so so}", "normalizer", replace(" ", SPACE_MARK), "pre_tokenizer",
                         split("String", " ", "MergedWithPrevious"), "decoder",
                         fallback_decoder(false));
    if (kind == CLASS_LLAMA)
        return json_pack("{sn s{ss ss ss sb} so}", "normalizer", "pre_tokenizer", "type",
                         "Metaspace", "replacement", SPACE_MARK, "prepend_scheme",
                         !adds_space                                        ? "never"
                         : json_is_true(json_object_get(options, "legacy")) ? "always"
                                                                            : "first",
                         "split", false, "decoder", fallback_decoder(adds_space));
    json_t *cutter = kind == CLASS_GPT_NEOX
                         ? byte_level(adds_space, true)
                         : json_pack("{ss s[oo]}", "type", "Sequence", "pretokenizers",
                                     split("Regex", WORDS_WITH("\\p{N}"), "Isolated"),
                                     byte_level(adds_space, false));
    return json_pack("{s{ss} so so}", "normalizer", "type", "NFC", "pre_tokenizer", cutter,
                     "decoder", byte_level(true, true));
}

static json_t *model_options_of(tokenizer_class kind, const json_t *options) {
    const bool falls_back = kind == CLASS_GEMMA || kind == CLASS_LLAMA;
    return json_pack("{sn ss? sn sn sb sb sb}", "dropout", "unk_token",
                     kind == CLASS_GEMMA ? token_text(json_object_get(options, "unk_token")) : NULL,
                     "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk", falls_back,
                     "byte_fallback", falls_back, "ignore_merges", false);
}

static bool is_off(const json_t *value) {
    return json_is_unset(value) || json_is_false(value) || json_is_text(value, "");
}

/* Whether `given` has all that `wanted` has, apart from what changes no id. */
static bool agrees(const json_t *given, json_t *wanted) {
    const char *key;
    json_t *value;
    size_t index;
    json_object_foreach (wanted, key, value)
        if (strcmp(key, "trim_offsets") != 0 && !agrees(json_object_get(given, key), value))
            return false;
    json_array_foreach (wanted, index, value)
        if (!agrees(json_array_get(given, index), value))
            return false;
    return json_is_object(wanted)  ? json_is_object(given)
           : json_is_array(wanted) ? json_array_size(given) == json_array_size(wanted)
                                   : json_equal(given, wanted);
}

/* Takes over the reference to `wanted`. */
static int update(json_t *target, json_t *wanted, bool *differs) {
    int failures = !wanted;
    const char *key;
    json_t *value;
    json_object_foreach (wanted, key, value) {
        const json_t *given = json_object_get(target, key);
        const bool decodes_bytes = strcmp(key, "decoder") == 0 &&
                                   json_is_text(json_object_get(value, "type"), "ByteLevel");
        if (decodes_bytes   ? json_is_text(json_object_get(given, "type"), "ByteLevel")
            : is_off(value) ? is_off(given)
                            : agrees(given, value))
            continue;
        failures |= json_object_set(target, key, value), *differs = true;
    }
    json_decref(wanted);
    return failures;
}

int class_apply_steps(tokenizer_class kind, const json_t *options, json_t *tokenizer,
                      bool *differs) {
    json_t *model = json_object_get(tokenizer, "model");
    return update(tokenizer, steps_of(kind, options), differs) ||
           (json_is_object(model) && update(model, model_options_of(kind, options), differs));
}
