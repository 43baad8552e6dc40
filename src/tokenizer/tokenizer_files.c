#include "tokenizer/tokenizer_files.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "files/text.h"

#define MODEL_FILE "tokenizer.model"
#define TEMPLATES_FOLDER "additional_chat_templates"

const char *const tokenizer_file_names[TOKENIZER_FILE_COUNT] = {
    [FILE_OF_TOKENIZER] = TOKENIZER_FILE,
    [FILE_OF_OPTIONS] = "tokenizer_config.json",
    [FILE_OF_SPECIAL_TOKENS] = "special_tokens_map.json",
    [FILE_OF_ADDED_TOKENS] = "added_tokens.json",
    [FILE_OF_CHAT_TEMPLATE] = "chat_template.jinja",
    [FILE_OF_GENERATION] = "generation_config.json",
    [FILE_OF_PROCESSOR_TEMPLATE] = "chat_template.json"};

static path_text beside(const tokenizer_files *files, const char *name) {
    return path_beside(files->path.text, name);
}

static orthic_status parse(const tokenizer_files *files, int which, json_t **object,
                           orthic_error *error) {
    const path_text path =
        which == FILE_OF_TOKENIZER ? files->path : beside(files, tokenizer_file_names[which]);
    return tokenizer_json_parse(path.text, &files->texts[which], object, error);
}

static void drop(tokenizer_files *files, int which) {
    free(files->texts[which].data);
    files->texts[which] = (byte_buffer){0};
}

/* `failures` are those of the allocations that changed the options. */
static orthic_status write_options(tokenizer_files *files, json_t *options, int failures,
                                   orthic_error *error) {
    if (json_is_real(json_object_get(options, "model_max_length"))) /* unbounded */
        json_object_del(options, "model_max_length");
    return tokenizer_json_write(failures ? NULL : options, &files->texts[FILE_OF_OPTIONS], error);
}

/* Parses the files beside `documents->tokenizer`, and applies them. */
static orthic_status apply_side_files(const tokenizer_files *files, tokenizer_documents *documents,
                                      orthic_error *error) {
    TRY(parse(files, FILE_OF_OPTIONS, &documents->options, error));
    if (files->follows_release_0_1) { /* it took tokenizer.json as written */
        documents->own_added = SIZE_MAX;
        return ORTHIC_OK;
    }
    if (!json_object_get(documents->options, "added_tokens_decoder")) {
        TRY(parse(files, FILE_OF_SPECIAL_TOKENS, &documents->special_tokens, error));
        TRY(parse(files, FILE_OF_ADDED_TOKENS, &documents->added_tokens, error));
    }
    return error_prefix(error, tokenizer_options_apply(documents, error), "%s: ", files->path.text);
}

orthic_status tokenizer_files_parse(const tokenizer_files *files, tokenizer_documents *documents,
                                    orthic_error *error) {
    *documents = (tokenizer_documents){0};
    TRY(parse(files, FILE_OF_TOKENIZER, &documents->tokenizer, error));
    const char *text = files->texts[FILE_OF_TOKENIZER].data;
    documents->has_byte_level = text && strstr(text, "\"ByteLevel\"");
    return apply_side_files(files, documents, error);
}

static orthic_status convert_vocab(tokenizer_files *files, orthic_error *error) {
    tokenizer_documents documents = {.is_converted = true};
    orthic_status status = vocab_files_read(beside(files, "").text, &documents.tokenizer, error);
    if (status == ORTHIC_OK)
        status = apply_side_files(files, &documents, error);
    if (status == ORTHIC_OK)
        status = tokenizer_json_write(documents.tokenizer, &files->texts[FILE_OF_TOKENIZER], error);
    tokenizer_documents_free(&documents);
    return status;
}

/* The options get the class that config.json gives or implies. */
static orthic_status take_class(tokenizer_files *files, json_t *options, orthic_error *error) {
    const path_text path = beside(files, "config.json");
    json_t *config = NULL;
    if (path_exists(path.text) && json_read_object(path.text, &config, NULL) == ORTHIC_NO_MEMORY)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", path.text);
    const json_t *type = json_object_get(config, "model_type");
    const char *name = class_of_config(config, options);
    if (!name && !type && !has_tokenizer(files) &&
        json_string_length(json_object_get(options, "tokenizer_class")) == 0)
        name = GPT2_CLASS;
    const int failures = name && json_object_set_new(options, "tokenizer_class", json_string(name));
    orthic_status status = name ? write_options(files, options, failures, error) : ORTHIC_OK;
    if (json_is_text(type, "mistral") &&
        json_is_true(json_object_get(options, "fix_mistral_regex")))
        status =
            FAIL(error, ORTHIC_BAD_DATA,
                 "%s has fix_mistral_regex, which is not supported; remove it if " TOKENIZER_FILE
                 " has the right pattern",
                 beside(files, tokenizer_file_names[FILE_OF_OPTIONS]).text);
    json_decref(config);
    return status;
}

static orthic_status add_template(const char *folder, const char *name, void *templates,
                                  orthic_error *error) {
    const char *dot = strrchr(name, '.');
    if (!dot || strcmp(dot, ".jinja") != 0)
        return ORTHIC_OK;
    const path_text path = path_join(folder, name);
    const bool is_default = strcmp(name, tokenizer_file_names[FILE_OF_CHAT_TEMPLATE]) == 0;
    byte_buffer text = {0};
    orthic_status status = text_read(path.text, MAX_TOKENIZER_FILE_BYTES, &text, error);
    if (status == ORTHIC_OK && (utf8_valid_length(text.data, text.count) < text.count ||
                                utf8_valid_length(name, dot - name) < dot - name))
        status = FAIL(error, ORTHIC_BAD_DATA, "%s is not UTF-8", path.text);
    if (status == ORTHIC_OK &&
        json_array_append_new(templates,
                              json_pack("{ss% ss}", "name", is_default ? "default" : name,
                                        is_default ? strlen("default") : (size_t)(dot - name),
                                        "template", text.data ? text.data : "")) != 0)
        status = FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", path.text);
    free(text.data);
    return status;
}

/* Several templates become the options' list, which a chat_template.jinja would overrule. */
static orthic_status take_templates(tokenizer_files *files, json_t *options, orthic_error *error) {
    const path_text folder = beside(files, TEMPLATES_FOLDER);
    if (!path_is_folder(folder.text))
        return ORTHIC_OK;
    json_t *templates = json_array();
    const size_t defaults = files->texts[FILE_OF_CHAT_TEMPLATE].data != NULL;
    orthic_status status = ORTHIC_OK;
    if (defaults)
        status = add_template(beside(files, "").text, tokenizer_file_names[FILE_OF_CHAT_TEMPLATE],
                              templates, error);
    if (status == ORTHIC_OK)
        status = folder_visit(folder.text, add_template, templates, error);
    if (status == ORTHIC_OK && json_array_size(templates) > defaults) {
        drop(files, FILE_OF_CHAT_TEMPLATE);
        status = write_options(files, options, json_object_set(options, "chat_template", templates),
                               error);
    }
    json_decref(templates);
    return status;
}

static orthic_status read_side_files(tokenizer_files *files, orthic_error *error) {
    for (int i = FILE_OF_OPTIONS; i < TOKENIZER_FILE_COUNT; i++) {
        const path_text path = beside(files, tokenizer_file_names[i]);
        if (path_exists(path.text))
            TRY(text_read(path.text, MAX_TOKENIZER_FILE_BYTES, &files->texts[i], error));
    }
    json_t *options;
    orthic_status status = parse(files, FILE_OF_OPTIONS, &options, error);
    if (status == ORTHIC_BAD_DATA) /* refused when the tokenizer is opened, which shards never do */
        return ORTHIC_OK;
    if (status == ORTHIC_OK)
        status = take_class(files, options, error);
    if (status == ORTHIC_OK)
        status = take_templates(files, options, error);
    json_decref(options);
    return status;
}

static bool has_vocab_files(const char *folder) {
    return path_exists(path_join(folder, VOCAB_FILE).text) &&
           path_exists(path_join(folder, MERGES_FILE).text);
}

bool tokenizer_is_in(const char *folder) {
    return path_exists(path_join(folder, TOKENIZER_FILE).text) || has_vocab_files(folder);
}

bool tokenizer_model_is_in(const char *folder) {
    return path_exists(path_join(folder, MODEL_FILE).text);
}

orthic_status tokenizer_files_read(const char *path, tokenizer_files *files, orthic_error *error) {
    tokenizer_files_free(files);
    const bool names_vocab =
        strcmp(path_name(path), VOCAB_FILE) == 0 && has_vocab_files(path_beside(path, "").text);
    files->path = path_is_folder(path) ? path_join(path, TOKENIZER_FILE)
                  : names_vocab        ? path_beside(path, TOKENIZER_FILE)
                                       : path_join("", path);
    const bool has_side_files = strcmp(path_name(files->path.text), TOKENIZER_FILE) == 0;
    const path_text folder = beside(files, "");
    const bool has_only_model =
        has_side_files && !tokenizer_is_in(folder.text) && tokenizer_model_is_in(folder.text);
    if (has_only_model || path_has_extension(files->path.text, ".model"))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is a file of SentencePiece or tiktoken, and only a " TOKENIZER_FILE
                    " is supported; transformers' AutoTokenizer writes one with save_pretrained",
                    has_only_model ? beside(files, MODEL_FILE).text : path);
    if (has_side_files && !path_exists(files->path.text) && has_vocab_files(folder.text)) {
        files->path = beside(files, VOCAB_FILE);
        TRY(read_side_files(files, error));
        return convert_vocab(files, error);
    }
    TRY(text_read(files->path.text, MAX_TOKENIZER_FILE_BYTES, &files->texts[FILE_OF_TOKENIZER],
                  error));
    return has_side_files ? read_side_files(files, error) : ORTHIC_OK;
}

void tokenizer_files_free(tokenizer_files *files) {
    for (int i = 0; i < TOKENIZER_FILE_COUNT; i++)
        free(files->texts[i].data);
    *files = (tokenizer_files){0};
}

orthic_status tokenizer_files_copy(const tokenizer_files *files, tokenizer_files *copy,
                                   orthic_error *error) {
    *copy =
        (tokenizer_files){.path = files->path, .follows_release_0_1 = files->follows_release_0_1};
    for (int i = 0; i < TOKENIZER_FILE_COUNT; i++)
        if (files->texts[i].data)
            TRY(buffer_append(&copy->texts[i], files->texts[i].data, files->texts[i].count, error));
    return ORTHIC_OK;
}

/* Takes over the reference to `whole`. */
static orthic_status make_files(json_t *whole, const char *end_of_text, tokenizer_files *files,
                                orthic_error *error) {
    const orthic_status status =
        tokenizer_json_write(whole, &files->texts[FILE_OF_TOKENIZER], error);
    json_decref(whole);
    TRY(status);
    return tokenizer_files_detach(files, end_of_text, error);
}

orthic_status tokenizer_files_of_bytes(tokenizer_files *files, orthic_error *error) {
    return make_files(vocab_of_bytes(), NULL, files, error);
}

orthic_status tokenizer_files_of_merges(const learned_vocabulary *learned, tokenizer_files *files,
                                        orthic_error *error) {
    files->path = path_join("", "from this data");
    return make_files(vocab_of_merges(learned), learned->specials[0], files, error);
}

/* Replaces the class by the generic one, and writes the old class's defaults into the options.
 * Returns nonzero without memory. */
static int detach_options(json_t *options, const tokenizer_documents *applied,
                          const char *end_of_text) {
    int failures = json_object_set_new(options, "tokenizer_class", json_string(GENERIC_CLASS));
    const json_t *code = json_object_get(json_object_get(options, "auto_map"), "AutoTokenizer");
    if (json_is_null(json_array_get(code, 0)) && json_is_null(json_array_get(code, 1)))
        json_object_del(options, "auto_map"); /* of tokenizer_files_keep_class */
    if (end_of_text)
        failures |= json_object_set_new(options, "eos_token", json_string(end_of_text));
    static const char *const keys[] = {"bos_token", "unk_token", "pad_token", "mask_token"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        json_t *token = json_object_get(applied->options, keys[i]);
        if (json_is_string(token) && !json_object_get(options, keys[i]))
            failures |= json_object_set(options, keys[i], token);
    }
    /* transformers 4 takes this from the options in any class. */
    const json_t *step = json_object_get(applied->tokenizer, "pre_tokenizer");
    if (json_is_true(json_object_get(step, "add_prefix_space")))
        failures |= json_object_set_new(options, "add_prefix_space", json_true());
    return failures;
}

orthic_status tokenizer_files_detach(tokenizer_files *files, const char *end_of_text,
                                     orthic_error *error) {
    drop(files, FILE_OF_GENERATION); /* it belongs to another model */
    tokenizer_documents applied;
    json_t *options = NULL;
    orthic_status status = tokenizer_files_parse(files, &applied, error);
    if (status == ORTHIC_OK && applied.is_changed)
        status = tokenizer_json_write(applied.tokenizer, &files->texts[FILE_OF_TOKENIZER], error);
    if (status == ORTHIC_OK)
        status = parse(files, FILE_OF_OPTIONS, &options, error);
    if (status == ORTHIC_OK)
        status =
            write_options(files, options, detach_options(options, &applied, end_of_text), error);
    json_decref(options);
    tokenizer_documents_free(&applied);
    return status;
}

/* Whether Qwen2's class would leave as it is what `applied` has made of the files. */
static orthic_status fits_qwen2(const tokenizer_files *files, tokenizer_documents *applied,
                                bool *fits, orthic_error *error) {
    tokenizer_documents trial = {.tokenizer = json_incref(applied->tokenizer),
                                 .special_tokens = json_incref(applied->special_tokens),
                                 .added_tokens = json_incref(applied->added_tokens)};
    orthic_status status = parse(files, FILE_OF_OPTIONS, &trial.options, error);
    if (status == ORTHIC_OK &&
        json_object_set_new(trial.options, "tokenizer_class", json_string(QWEN2_CLASS)) != 0)
        status = FAIL(error, ORTHIC_NO_MEMORY, "no memory for the tokenizer");
    if (status == ORTHIC_OK)
        status = tokenizer_options_apply(&trial, error);
    *fits = !trial.is_changed && !applied->is_changed;
    tokenizer_documents_free(&trial);
    return status;
}

orthic_status tokenizer_files_keep_class(tokenizer_files *files, const char *model_type,
                                         orthic_error *error) {
    if (strcmp(model_type, "qwen2") != 0)
        return ORTHIC_OK;
    json_t *options;
    tokenizer_documents applied = {0};
    bool fits = false;
    orthic_status status = parse(files, FILE_OF_OPTIONS, &options, error);
    const bool is_overruled =
        class_named(json_object_get(options, "tokenizer_class")) != CLASS_QWEN2 &&
        !options_have_auto_map(options);
    if (status == ORTHIC_OK && is_overruled)
        status = tokenizer_files_parse(files, &applied, error);
    if (status == ORTHIC_OK && is_overruled)
        status = fits_qwen2(files, &applied, &fits, error);
    if (status == ORTHIC_OK && is_overruled)
        status = write_options(
            files, options,
            fits ? json_object_set_new(options, "tokenizer_class", json_string(QWEN2_CLASS))
                 : json_object_set_new(options, "auto_map", json_pack("{s[nn]}", "AutoTokenizer")),
            error);
    json_decref(options);
    tokenizer_documents_free(&applied);
    return status;
}

orthic_status tokenizer_files_check_same(const tokenizer_files *a, const tokenizer_files *b,
                                         orthic_error *error) {
    if (strcmp(a->texts[FILE_OF_TOKENIZER].data, b->texts[FILE_OF_TOKENIZER].data) == 0)
        return ORTHIC_OK;
    json_t *first = NULL, *second = NULL;
    orthic_status status = parse(a, FILE_OF_TOKENIZER, &first, error);
    if (status == ORTHIC_OK)
        status = parse(b, FILE_OF_TOKENIZER, &second, error);
    if (status == ORTHIC_OK &&
        !json_equal(json_object_get(json_object_get(first, "model"), "vocab"),
                    json_object_get(json_object_get(second, "model"), "vocab")))
        status = FAIL(error, ORTHIC_INVALID, "the tokenizers %s and %s have different vocabularies",
                      a->path.text, b->path.text);
    json_decref(first);
    json_decref(second);
    return status;
}

orthic_status tokenizer_files_write(const tokenizer_files *files, const char *folder,
                                    orthic_error *error) {
    for (int i = 0; i < TOKENIZER_FILE_COUNT; i++)
        if (files->texts[i].data)
            TRY(file_replace_bytes(path_join(folder, tokenizer_file_names[i]).text,
                                   files->texts[i].data, files->texts[i].count, error));
    return ORTHIC_OK;
}
