#include "tokenizer/tokenizer.h"

#include <inttypes.h>

/* Supports one TemplateProcessing, which must hold the text, $A. */
static orthic_status check_template(const json_t *json, const text_tokenizer *self,
                                    orthic_error *error) {
    const json_t *parts = json_object_get(json, "single");
    if (self->before.count + self->after.count > 0)
        return FAIL(error, ORTHIC_BAD_DATA, "it has two templates, which is not supported");
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (json_is_text(
                json_object_get(json_object_get(json_array_get(parts, i), "Sequence"), "id"), "A"))
            return ORTHIC_OK;
    return FAIL(error, ORTHIC_BAD_DATA, "its template has no $A, and so drops the text");
}

static orthic_status read_template(const json_t *json, text_tokenizer *self, orthic_error *error) {
    const json_t *parts = json_object_get(json, "single");
    token_marks *marks = &self->before;
    if (!self->cutter.follows_release_0_1)
        TRY(check_template(json, self, error));
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const char *name =
            json_string_value(json_object_get(json_object_get(part, "SpecialToken"), "id"));
        const json_t *ids = json_object_get(
            json_object_get(json_object_get(json, "special_tokens"), name ? name : ""), "ids");
        bool is_known = name ? json_is_array(ids) : marks == &self->before;
        if (!name)
            marks = &self->after;
        for (size_t j = 0; is_known && j < json_array_size(ids); j++) {
            const json_int_t id = json_integer_value(json_array_get(ids, j));
            if ((is_known = marks->count < MAX_MARKS && id >= 0 && id < self->size))
                marks->ids[marks->count++] = (int32_t)id;
        }
        if (!is_known)
            return FAIL(error, ORTHIC_BAD_DATA, "its template's part %s is not supported",
                        json_describe(part).text);
    }
    return ORTHIC_OK;
}

static orthic_status read_processor(const json_t *json, text_tokenizer *self, orthic_error *error) {
    const json_t *type = json_object_get(json, "type"),
                 *steps = json_object_get(json, "processors");
    if (json_is_text(type, "TemplateProcessing"))
        return read_template(json, self, error);
    if (!json_is_unset(json) && !json_is_text(type, "ByteLevel") && !json_is_text(type, "Sequence"))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its post_processor is %s; only ByteLevel and TemplateProcessing are supported",
                    json_describe(type).text);
    for (size_t i = 0; i < json_array_size(steps); i++)
        TRY(read_processor(json_array_get(steps, i), self, error));
    return ORTHIC_OK;
}

static int32_t id_of(const text_tokenizer *self, const char *text, bool only_own) {
    if (!text)
        return NO_TOKEN;
    const added_token *token = added_by_text(&self->added, text);
    return token && (token->is_own || !only_own) ? token->id : bpe_id(&self->model, text);
}

/* A token with a usual name, or else the only special one. */
static int32_t guess_end_of_text(const text_tokenizer *self, bool only_own) {
    static const char *const names[] = {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>",
                                        "[EOS]"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (id_of(self, names[i], only_own) != NO_TOKEN)
            return id_of(self, names[i], only_own);
    int32_t only = NO_TOKEN, specials = 0;
    const added_set *added = &self->added;
    for (const added_token *token = added->tokens; token < added->tokens + added->count; token++)
        if (token->is_special && (token->is_own || !only_own))
            only = token->id, specials++;
    return specials == 1 ? only : NO_TOKEN;
}

static orthic_status read_options(text_tokenizer *self, const json_t *options,
                                  orthic_error *error) {
    /* Here transformers 4 may add the space, and 5 may not. */
    if (json_is_true(json_object_get(options, "add_prefix_space")) && self->cutter.is_byte_level &&
        !self->cutter.adds_space)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the tokenizer_config.json beside it has add_prefix_space, and it does not; "
                    "set that to false, or save the tokenizer again with transformers");
    self->splits_special = !self->cutter.follows_release_0_1 &&
                           json_is_true(json_object_get(options, "split_special_tokens"));
    self->end_of_text = id_of(self, token_text(json_object_get(options, "eos_token")), false);
    if (self->end_of_text == NO_TOKEN) /* the model is likelier to have the file's own tokens */
        self->end_of_text = guess_end_of_text(self, true);
    if (self->end_of_text == NO_TOKEN)
        self->end_of_text = guess_end_of_text(self, false);
    self->start_of_text =
        self->before.count ? self->before.ids[0]
                           : id_of(self, token_text(json_object_get(options, "bos_token")), false);
    return ORTHIC_OK;
}

static orthic_status read_parts(text_tokenizer *self, const tokenizer_documents *documents,
                                bool follows_release_0_1, orthic_error *error) {
    if (!json_is_object(json_object_get(self->json, "model")))
        return FAIL(error, ORTHIC_BAD_DATA, "it has no model, so it is no " TOKENIZER_FILE);
    TRY(bpe_check_kind(json_object_get(self->json, "model"), error));
    TRY(normalizer_read(json_object_get(self->json, "normalizer"), &self->normalizer, error));
    TRY(pretokenizer_read(json_object_get(self->json, "pre_tokenizer"), follows_release_0_1,
                          &self->cutter, error));
    TRY(bpe_read(json_object_get(self->json, "model"), self->cutter.is_byte_level, &self->model,
                 error));
    added_set *added = &self->added;
    TRY(added_set_read(json_object_get(self->json, "added_tokens"), documents->own_added,
                       &self->normalizer, added, error));
    self->size = (int32_t)max_i64(self->model.size,
                                  added->count > 0 ? added->tokens[added->count - 1].id + 1 : 0);
    TRY(read_processor(json_object_get(self->json, "post_processor"), self, error));
    return read_options(self, documents->options, error);
}

static orthic_status read_decoder(text_tokenizer *self, const char *path, orthic_error *error) {
    orthic_error *problem = &self->decoder_problem;
    const orthic_status status = decoder_read(json_object_get(self->json, "decoder"),
                                              self->cutter.is_byte_level, &self->decoder, problem);
    error_prefix(problem, status, "%s: ", path);
    return status == ORTHIC_NO_MEMORY ? FAIL(error, status, "%s", problem->message) : ORTHIC_OK;
}

orthic_status tokenizer_open(const tokenizer_files *files, text_tokenizer *made,
                             orthic_error *error) {
    tokenizer_documents documents;
    orthic_status status = tokenizer_files_parse(files, &documents, error);
    *made = (text_tokenizer){.json = json_incref(documents.tokenizer),
                             .named = json_incref(documents.named),
                             .differs_from_class = documents.differs_from_class};
    if (status == ORTHIC_OK)
        status =
            error_prefix(error, read_parts(made, &documents, files->follows_release_0_1, error),
                         "%s: ", files->path.text);
    if (status == ORTHIC_OK)
        status = read_decoder(made, files->path.text, error);
    tokenizer_documents_free(&documents);
    json_object_del(json_object_get(made->json, "model"), "merges"); /* half of its memory */
    return status;
}

orthic_status tokenizer_check_decoder(const text_tokenizer *self, orthic_error *error) {
    return *self->decoder_problem.message
               ? FAIL(error, ORTHIC_BAD_DATA, "%s", self->decoder_problem.message)
               : ORTHIC_OK;
}

const char *tokenizer_spelling(const text_tokenizer *self, int32_t id) {
    return id >= 0 && id < self->model.size && !tokenizer_added(self, id)
               ? self->model.spellings[id]
               : NULL;
}

orthic_status tokenizer_check_fits(const text_tokenizer *self, const tokenizer_files *files,
                                   int64_t vocab_size, orthic_error *error) {
    for (int64_t id = vocab_size; id < self->size; id++)
        if (tokenizer_spelling(self, (int32_t)id))
            return FAIL(error, ORTHIC_BAD_DATA,
                        "the tokenizer %s has %" PRId32
                        " tokens, but the model's vocab_size is %" PRId64
                        "; they do not belong together",
                        files->path.text, self->size, vocab_size);
    return ORTHIC_OK;
}

void tokenizer_close(text_tokenizer *self) {
    bpe_free(&self->model);
    pretokenizer_free(&self->cutter);
    normalizer_free(&self->normalizer);
    decoder_free(&self->decoder);
    added_set_free(&self->added);
    json_decref(self->json);
    json_decref(self->named);
    *self = (text_tokenizer){0};
}
