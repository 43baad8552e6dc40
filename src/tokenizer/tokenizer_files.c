#include "tokenizer/tokenizer_files.h"

#include <stdlib.h>
#include <string.h>

#include "files/text.h"
#include "tokenizer/bpe.h"

enum { MAX_FILE_BYTES = 256 << 20 };

const char *const tokenizer_file_names[TOKENIZER_FILE_COUNT] = {
    TOKENIZER_FILE,      "tokenizer_config.json", "special_tokens_map.json",
    "added_tokens.json", "chat_template.jinja",   "generation_config.json"};

static path_text beside(const tokenizer_files *files, int which) {
    return path_beside(files->path.text, tokenizer_file_names[which]);
}

orthic_status tokenizer_files_read(const char *path, tokenizer_files *files, orthic_error *error) {
    tokenizer_files_free(files);
    files->path = path_is_folder(path) ? path_join(path, TOKENIZER_FILE) : path_join("", path);
    if (path_has_extension(files->path.text, ".model"))
        return FAIL(
            error, ORTHIC_BAD_DATA,
            "%s is a file of SentencePiece or tiktoken; only byte-level BPE in a " TOKENIZER_FILE
            " is supported",
            path);
    TRY(text_read(files->path.text, MAX_FILE_BYTES, &files->texts[FILE_OF_TOKENIZER], error));
    const bool has_company = strcmp(path_name(files->path.text), TOKENIZER_FILE) == 0;
    for (int i = FILE_OF_OPTIONS; has_company && i < TOKENIZER_FILE_COUNT; i++)
        if (path_exists(beside(files, i).text))
            TRY(text_read(beside(files, i).text, MAX_FILE_BYTES, &files->texts[i], error));
    return ORTHIC_OK;
}

void tokenizer_files_free(tokenizer_files *files) {
    for (int i = 0; i < TOKENIZER_FILE_COUNT; i++)
        free(files->texts[i].data);
    *files = (tokenizer_files){0};
}

/* Takes over the reference. */
static orthic_status set_text(byte_buffer *text, json_t *value, orthic_error *error) {
    char *written = json_text(value, JSON_INDENT(2));
    json_decref(value);
    text->count = 0;
    const orthic_status status = written
                                     ? buffer_append(text, written, (int64_t)strlen(written), error)
                                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the tokenizer");
    free(written);
    return status;
}

orthic_status tokenizer_files_of_bytes(tokenizer_files *files, orthic_error *error) {
    json_t *vocab = json_object();
    int failures = 0;
    for (int byte = 0; byte < 256; byte++) {
        char spelling[8];
        bpe_spell(&(char){(char)byte}, 1, spelling);
        failures |= json_object_set_new(vocab, spelling, json_integer(byte));
    }
    json_t *step = failures ? NULL
                            : json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space",
                                        false, "trim_offsets", false, "use_regex", false);
    json_t *whole =
        json_pack("{ss s[] sO sO s{ss sO s[]}}", "version", "1.0", "added_tokens", "pre_tokenizer",
                  step, "decoder", step, "model", "type", "BPE", "vocab", vocab, "merges");
    json_decref(step);
    json_decref(vocab);
    TRY(set_text(&files->texts[FILE_OF_TOKENIZER], whole, error));
    return tokenizer_files_detach(files, NULL, error);
}

orthic_status tokenizer_files_options(const tokenizer_files *files, json_t **options,
                                      orthic_error *error) {
    const byte_buffer *text = &files->texts[FILE_OF_OPTIONS];
    return json_parse_object(beside(files, FILE_OF_OPTIONS).text,
                             text->data ? text : &(byte_buffer){"{}", 2}, options, error);
}

orthic_status tokenizer_files_detach(tokenizer_files *files, const char *end_of_text,
                                     orthic_error *error) {
    free(files->texts[FILE_OF_GENERATION].data); /* it speaks of another model */
    files->texts[FILE_OF_GENERATION] = (byte_buffer){0};
    json_t *options;
    TRY(tokenizer_files_options(files, &options, error));
    if (json_is_real(json_object_get(options, "model_max_length"))) /* unbounded */
        json_object_del(options, "model_max_length");
    if (json_object_set_new(options, "tokenizer_class", json_string("PreTrainedTokenizerFast")) ||
        (end_of_text && json_object_set_new(options, "eos_token", json_string(end_of_text)))) {
        json_decref(options);
        options = NULL;
    }
    return set_text(&files->texts[FILE_OF_OPTIONS], options, error);
}

orthic_status tokenizer_files_check_same(const tokenizer_files *a, const tokenizer_files *b,
                                         orthic_error *error) {
    const byte_buffer *texts[] = {&a->texts[FILE_OF_TOKENIZER], &b->texts[FILE_OF_TOKENIZER]};
    if (strcmp(texts[0]->data, texts[1]->data) == 0)
        return ORTHIC_OK;
    json_t *first = NULL, *second = NULL;
    orthic_status status = json_parse_object(a->path.text, texts[0], &first, error);
    if (status == ORTHIC_OK)
        status = json_parse_object(b->path.text, texts[1], &second, error);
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
