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
    *token = (added_token){json_string_value(text), (int64_t)json_string_length(text),
                           (int32_t)json_integer_value(id),
                           json_is_true(json_object_get(json, "special")),
                           json_is_true(json_object_get(json, "normalized"))};
    return ORTHIC_OK;
}

static int by_text(const void *a, const void *b) {
    return strcmp(((const added_token *)a)->text, ((const added_token *)b)->text);
}

static orthic_status read_added(const json_t *list, text_tokenizer *self, orthic_error *error) {
    self->added = calloc(json_array_size(list) + 1, sizeof *self->added);
    if (!self->added)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the added tokens");
    for (; self->added_count < (int64_t)json_array_size(list); self->added_count++) {
        added_token *token = &self->added[self->added_count];
        TRY(read_added_token(json_array_get(list, (size_t)self->added_count), token, error));
        self->starts_added[token->is_late][(unsigned char)*token->text] = true;
        self->size = (int32_t)max_i64(self->size, token->id + 1);
        self->longest = max_i64(self->longest, token->length);
    }
    qsort(self->added, (size_t)self->added_count, sizeof *self->added, by_text);
    return ORTHIC_OK;
}

static orthic_status read_template(const json_t *json, text_tokenizer *self, orthic_error *error) {
    const json_t *parts = json_object_get(json, "single");
    token_marks *marks = &self->before;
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

static int32_t id_of(const text_tokenizer *self, const char *text) {
    const added_token *token = bsearch(&(added_token){text}, self->added, (size_t)self->added_count,
                                       sizeof *self->added, by_text);
    const json_t *id = json_object_get(self->model.vocab, text);
    return token ? token->id : id ? (int32_t)json_integer_value(id) : NO_TOKEN;
}

static int32_t id_in_options(const text_tokenizer *self, const json_t *options, const char *key) {
    const json_t *token = json_object_get(options, key);
    const char *text =
        json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
    return text ? id_of(self, text) : NO_TOKEN;
}

/* The eos_token of its options, or else one with a usual name, or else its only special token. */
static int32_t find_end_of_text(const text_tokenizer *self, const json_t *options) {
    static const char *const names[] = {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>",
                                        "[EOS]"};
    int32_t id = id_in_options(self, options, "eos_token");
    for (int i = 0; id == NO_TOKEN && i < COUNT_OF(names); i++)
        id = id_of(self, names[i]);
    if (id != NO_TOKEN)
        return id;
    int32_t only = NO_TOKEN, specials = 0;
    for (const added_token *token = self->added; token < self->added + self->added_count; token++)
        if (token->is_special)
            only = token->id, specials++;
    return specials == 1 ? only : NO_TOKEN;
}

/* transformers lets these keys of tokenizer_config.json overrule the tokenizer. */
static orthic_status read_options(text_tokenizer *self, const json_t *options,
                                  orthic_error *error) {
    const struct {
        const char *key;
        bool is_met;
    } wishes[] = {
        {"add_prefix_space", self->cutter.adds_space},
        {"add_bos_token", self->before.count > 0},
        {"add_eos_token", self->after.count > 0},
    };
    for (int i = 0; i < COUNT_OF(wishes); i++)
        if (json_is_true(json_object_get(options, wishes[i].key)) && !wishes[i].is_met)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "the tokenizer_config.json beside it has %s, and it does not; set that to "
                        "false, or save the tokenizer again with transformers",
                        wishes[i].key);
    self->end_of_text = find_end_of_text(self, options);
    self->start_of_text =
        self->before.count ? self->before.ids[0] : id_in_options(self, options, "bos_token");
    return ORTHIC_OK;
}

static orthic_status read_parts(text_tokenizer *self, orthic_error *error) {
    if (!json_is_object(json_object_get(self->json, "model")))
        return FAIL(error, ORTHIC_BAD_DATA, "it has no model, so it is no " TOKENIZER_FILE);
    TRY(bpe_read(json_object_get(self->json, "model"), &self->model, error));
    self->size = self->model.size;
    TRY(check_normalizer(json_object_get(self->json, "normalizer"), error));
    TRY(pretokenizer_read(json_object_get(self->json, "pre_tokenizer"), &self->cutter, error));
    TRY(read_added(json_object_get(self->json, "added_tokens"), self, error));
    TRY(read_processor(json_object_get(self->json, "post_processor"), self, error));
    return list_spellings(self, error);
}

orthic_status tokenizer_open(const tokenizer_files *files, text_tokenizer *made,
                             orthic_error *error) {
    *made = (text_tokenizer){0};
    TRY(json_parse_object(files->path.text, &files->texts[FILE_OF_TOKENIZER], &made->json, error));
    json_t *options;
    TRY(tokenizer_files_options(files, &options, error));
    orthic_status status = read_parts(made, error);
    if (status == ORTHIC_OK)
        status = read_options(made, options, error);
    json_decref(options);
    json_object_del(json_object_get(made->json, "model"), "merges"); /* half of its memory */
    if (status != ORTHIC_OK)
        error_prefix(error, status, "%s: ", files->path.text);
    return status;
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
    free((void *)self->spellings);
    json_decref(self->json);
    *self = (text_tokenizer){0};
}

void tokenizer_memory_free(tokenizer_memory *memory) {
    bpe_memory_free(&memory->words);
    pretokenizer_memory_free(&memory->patterns);
}

typedef struct {
    const text_tokenizer *self;
    tokenizer_memory *memory;
    byte_buffer *ids;
} encoding;

static orthic_status encode_word(const char *word, int64_t count, void *user, orthic_error *error) {
    const encoding *e = user;
    return bpe_encode(&e->self->model, &e->memory->words, word, count, e->ids, error);
}

/* The first of tokens [low, high), which agree before byte `at`, where that is at least `byte`. */
static int64_t first_from(const added_token *added, int64_t low, int64_t high, int64_t at,
                          int byte) {
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if ((unsigned char)added[middle].text[at] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const added_token *longest_added(const text_tokenizer *self, bool is_late, const char *text,
                                        int64_t count) {
    const added_token *found = NULL;
    for (int64_t at = 0, low = 0, high = self->added_count; at < count && text[at] && low < high;
         at++) {
        low = first_from(self->added, low, high, at, (unsigned char)text[at]);
        high = first_from(self->added, low, high, at, (unsigned char)text[at] + 1);
        if (low < high && self->added[low].length == at + 1 && self->added[low].is_late == is_late)
            found = &self->added[low];
    }
    return found;
}

/* Rounds 0 and 1 take out the added tokens, and the next cuts what is left into words. */
static orthic_status encode_from(encoding *e, int round, const char *text, int64_t count,
                                 orthic_error *error) {
    if (round == 2)
        return pretokenizer_cut(&e->self->cutter, &e->memory->patterns, text, count, encode_word, e,
                                error);
    int64_t done = 0;
    for (int64_t at = 0; at < count; at++) {
        const added_token *token = e->self->starts_added[round][(unsigned char)text[at]]
                                       ? longest_added(e->self, round, text + at, count - at)
                                       : NULL;
        if (!token)
            continue;
        TRY(encode_from(e, round + 1, text + done, at - done, error));
        TRY(buffer_append(e->ids, &token->id, sizeof token->id, error));
        done = at + token->length, at = done - 1;
    }
    return encode_from(e, round + 1, text + done, count - done, error);
}

orthic_status tokenizer_encode(const text_tokenizer *self, tokenizer_memory *memory,
                               const char *text, int64_t count, byte_buffer *ids,
                               orthic_error *error) {
    return encode_from(&(encoding){self, memory, ids}, 0, text, count, error);
}

orthic_status marks_append(const token_marks *marks, byte_buffer *ids, orthic_error *error) {
    return buffer_append(ids, marks->ids, marks->count * (int64_t)sizeof *marks->ids, error);
}

const added_token *tokenizer_added(const text_tokenizer *self, int32_t id) {
    for (int64_t i = 0; i < self->added_count; i++)
        if (self->added[i].id == id)
            return &self->added[i];
    return NULL;
}

int64_t tokenizer_decode(const text_tokenizer *self, int32_t id, char *bytes) {
    if (id >= 0 && id < self->size && self->spellings[id])
        return bpe_unspell(self->spellings[id], bytes);
    const added_token *token = tokenizer_added(self, id);
    if (token)
        memcpy(bytes, token->text, (size_t)token->length);
    return token ? token->length : 0;
}
