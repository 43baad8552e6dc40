#include "tokenizer/tokenizer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static orthic_status check_normalizer(const json_t *json, orthic_error *error) {
    const json_t *type = json_object_get(json, "type"),
                 *steps = json_object_get(json, "normalizers");
    if (json_is_text(type, "Sequence")) {
        for (size_t i = 0; i < json_array_size(steps); i++)
            TRY(check_normalizer(json_array_get(steps, i), error));
    } else if (!json_is_unset(json)) {
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its normalizer is %s; only tokenizers without one are supported",
                    json_describe(type).text);
    }
    return ORTHIC_OK;
}

static orthic_status read_added_token(const json_t *json, added_token *token, orthic_error *error) {
    const json_t *text = json_object_get(json, "content"), *id = json_object_get(json, "id");
    if (json_string_length(text) == 0 || !json_is_integer(id) ||
        (uint64_t)json_integer_value(id) > MAX_TOKEN_ID)
        return FAIL(error, ORTHIC_BAD_DATA, "the added token %s needs a content and an id",
                    json_describe(json).text);
    static const char *const lacking[] = {"single_word", "lstrip", "rstrip"};
    for (int i = 0; i < COUNT_OF(lacking); i++)
        if (json_is_true(json_object_get(json, lacking[i])))
            return FAIL(error, ORTHIC_BAD_DATA, "the added token %s has %s, which is not supported",
                        json_describe(text).text, lacking[i]);
    *token = (added_token){.text = json_string_value(text),
                           .id = (int32_t)json_integer_value(id),
                           .is_special = json_is_true(json_object_get(json, "special")),
                           .is_late = json_is_true(json_object_get(json, "normalized"))};
    return ORTHIC_OK;
}

/* The escapes keep the order of the bytes. */
static int by_text(const void *a, const void *b) {
    return strcmp(((const added_token *)a)->text, ((const added_token *)b)->text);
}

static orthic_status read_added(const json_t *list, size_t own, text_tokenizer *self,
                                orthic_error *error) {
    self->added = calloc(json_array_size(list) + 1, sizeof *self->added);
    if (!self->added)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the added tokens");
    for (size_t i = 0; i < json_array_size(list); i++) {
        added_token *token = &self->added[self->added_count++];
        const int64_t start = self->added_bytes.count;
        TRY(read_added_token(json_array_get(list, i), token, error));
        TRY(tokenizer_json_unescape(token->text, &self->added_bytes, error));
        token->length = self->added_bytes.count - start, token->is_own = i < own;
        self->starts_added[token->is_late][(unsigned char)self->added_bytes.data[start]] = true;
        self->size = (int32_t)max_i64(self->size, token->id + 1);
        self->longest = max_i64(self->longest, (int64_t)strlen(token->text));
    }
    for (int64_t i = 0, start = 0; i < self->added_count; start += self->added[i++].length)
        self->added[i].bytes = self->added_bytes.data + start;
    qsort(self->added, (size_t)self->added_count, sizeof *self->added, by_text);
    return ORTHIC_OK;
}

/* Only a template that holds the text once is a pair of marks around it. */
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

static orthic_status list_spellings(text_tokenizer *self, orthic_error *error) {
    self->spellings = (const char **)calloc((size_t)self->size, sizeof(const char *));
    if (!self->spellings)
        return OUT_OF_MEMORY(error, self->size * (int64_t)sizeof(const char *), "the vocabulary");
    const char *spelling;
    json_t *id;
    json_object_foreach (self->model.vocab, spelling, id) {
        self->spellings[json_integer_value(id)] = spelling;
        self->longest = max_i64(self->longest, (int64_t)strlen(spelling));
    }
    for (int64_t i = 0; i < self->added_count; i++)
        self->spellings[self->added[i].id] = NULL;
    return ORTHIC_OK;
}

static int32_t id_of(const text_tokenizer *self, const char *text, bool only_own) {
    if (!text)
        return NO_TOKEN;
    const added_token *token = bsearch(&(added_token){.text = text}, self->added,
                                       (size_t)self->added_count, sizeof *self->added, by_text);
    const json_t *id = json_object_get(self->model.vocab, text);
    return token && (token->is_own || !only_own) ? token->id
           : id                                  ? (int32_t)json_integer_value(id)
                                                 : NO_TOKEN;
}

/* A token with a usual name, or else the only special one. */
static int32_t guess_end_of_text(const text_tokenizer *self, bool only_own) {
    static const char *const names[] = {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>",
                                        "[EOS]"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (id_of(self, names[i], only_own) != NO_TOKEN)
            return id_of(self, names[i], only_own);
    int32_t only = NO_TOKEN, specials = 0;
    for (const added_token *token = self->added; token < self->added + self->added_count; token++)
        if (token->is_special && (token->is_own || !only_own))
            only = token->id, specials++;
    return specials == 1 ? only : NO_TOKEN;
}

static orthic_status read_options(text_tokenizer *self, const json_t *options,
                                  orthic_error *error) {
    /* Here transformers 4 may add the space, and 5 may not. */
    if (json_is_true(json_object_get(options, "add_prefix_space")) && !self->cutter.adds_space)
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
    TRY(bpe_read(json_object_get(self->json, "model"), &self->model, error));
    self->size = self->model.size;
    TRY(check_normalizer(json_object_get(self->json, "normalizer"), error));
    TRY(pretokenizer_read(json_object_get(self->json, "pre_tokenizer"), follows_release_0_1,
                          &self->cutter, error));
    TRY(read_added(json_object_get(self->json, "added_tokens"), documents->own_added, self, error));
    TRY(read_processor(json_object_get(self->json, "post_processor"), self, error));
    TRY(list_spellings(self, error));
    return read_options(self, documents->options, error);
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
    tokenizer_documents_free(&documents);
    json_object_del(json_object_get(made->json, "model"), "merges"); /* half of its memory */
    return status;
}

/* The first step that does more than turn spellings into bytes and join them, or NULL. */
static const json_t *foreign_step(const json_t *decoder) {
    const json_t *type = json_object_get(decoder, "type"),
                 *steps = json_object_get(decoder, "decoders"), *found = NULL;
    for (size_t i = 0; !found && i < json_array_size(steps); i++)
        found = foreign_step(json_array_get(steps, i));
    return json_is_text(type, "Sequence")                                  ? found
           : json_is_text(type, "ByteLevel") || json_is_text(type, "Fuse") ? NULL
                                                                           : type;
}

orthic_status tokenizer_check_decoder(const text_tokenizer *self, const tokenizer_files *files,
                                      orthic_error *error) {
    const json_t *type = foreign_step(json_object_get(self->json, "decoder"));
    return type
               ? FAIL(error, ORTHIC_BAD_DATA, "%s: its decoder has %s; only ByteLevel is supported",
                      files->path.text, json_describe(type).text)
               : ORTHIC_OK;
}

orthic_status tokenizer_check_fits(const text_tokenizer *self, const tokenizer_files *files,
                                   int64_t vocab_size, orthic_error *error) {
    for (int64_t id = vocab_size; id < self->size; id++)
        if (self->spellings[id])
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
    free(self->added);
    free(self->added_bytes.data);
    free((void *)self->spellings);
    json_decref(self->json);
    json_decref(self->named);
    *self = (text_tokenizer){0};
}
