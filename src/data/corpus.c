#include "data/corpus.h"

#include <math.h>
#include <stdlib.h>

#include "base/system.h"
#include "files/checksum.h"

enum { GPT2_VOCAB = 50304, LLAMA3_VOCAB = 128256 };
enum { SHARD_SAMPLES = 16, SAMPLE_BYTES = 4096, CHECKED_TOKENS = 1 << 24 };

static void add_part(corpus *data, token_array array, const char *path) {
    data->parts[data->part_count++] = (corpus_part){array, data->count, path};
    data->count += array.count;
}

typedef struct {
    const char *path;
    byte_buffer *tokens;
    int64_t room;
} text_target;

static orthic_status keep_tokens(token_array tokens, void *user, orthic_error *error) {
    const text_target *target = user;
    const int64_t bytes = tokens.count * tokens.token_bytes;
    if (target->tokens->count + bytes > target->room)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is too large: there is room for %s; 'orthic tokenize' writes shards, which "
                    "need none",
                    target->path, bytes_text(target->room).text);
    return buffer_append(target->tokens, tokens.tokens, bytes, error);
}

static orthic_status read_text(corpus *data, corpus_source *source, const char *path,
                               const stream_options *options, orthic_error *error) {
    const text_tokenizer *t = options->rules.tokenizer;
    byte_buffer *tokens = &source->tokens;
    TRY(token_stream_run(path, &source->files, options, keep_tokens,
                         &(text_target){path, tokens, system_memory_available()}, &source->counts,
                         error));
    add_part(data,
             (token_array){tokens->data, tokens->count / token_bytes_of(t), token_bytes_of(t)},
             NULL);
    data->vocab_size = t ? t->size : BYTE_VOCAB;
    data->fingerprint = checksum(data->fingerprint, tokens->data, tokens->count);
    return ORTHIC_OK;
}

/* Hashes the length and evenly spaced samples, which cover all of a small shard. */
static uint64_t shard_fingerprint(uint64_t seed, const token_array *shard) {
    const int64_t bytes = shard->count * shard->token_bytes, size = min_i64(bytes, SAMPLE_BYTES);
    if (bytes <= 4 << 20)
        return checksum(seed, shard->tokens, bytes);
    seed = random_bits(seed, (uint64_t)bytes);
    for (int64_t i = 0; i < SHARD_SAMPLES; i++)
        seed = checksum(
            seed, (const char *)shard->tokens + (bytes - size) * i / (SHARD_SAMPLES - 1), size);
    return seed;
}

static bool is_held_out(const data_files *list, const data_file *file) {
    return file->kind == FILE_SHARD && list->is_folder && shard_is_validation(file->path);
}

static bool has_validation_shards(const data_files *list) {
    for (const data_file *file = list->files; file < list->files + list->count; file++)
        if (is_held_out(list, file))
            return true;
    return false;
}

static orthic_status map_shards(corpus *data, corpus_source *source, bool validation,
                                orthic_error *error) {
    const data_files *list = &source->files;
    for (const data_file *file = list->files; file < list->files + list->count; file++) {
        if (file->kind != FILE_SHARD || is_held_out(list, file) != validation)
            continue;
        token_array shard;
        TRY(shard_map(file->path, &shard, error));
        add_part(data, shard, file->path);
        if (data->parts->path && shard.token_bytes != data->parts->array.token_bytes)
            return FAIL(error, ORTHIC_BAD_DATA, "the shards %s and %s are of different formats",
                        data->parts->path, file->path);
        if (source == &data->main)
            data->vocab_size = shard.token_bytes == 2 ? GPT2_VOCAB : LLAMA3_VOCAB;
        data->fingerprint = shard_fingerprint(data->fingerprint + validation, &shard);
        source->counts.files++;
    }
    return ORTHIC_OK;
}

static orthic_status find_source(const corpus_request *request, const char *path,
                                 corpus_source *source, orthic_error *error) {
    TRY(data_files_find(path, request->own_folder, &source->files, error));
    source->is_text = source->files.count_of[FILE_SHARD] == 0;
    const path_text file = source->files.is_folder ? path_join(path, TOKENIZER_FILE)
                                                   : path_beside(path, TOKENIZER_FILE);
    if (source->is_text || !path_exists(file.text))
        return ORTHIC_OK;
    if (!has_tokenizer(request->tokenizer))
        return tokenizer_files_read(file.text, request->tokenizer, error);
    tokenizer_files theirs = {0};
    orthic_status status = tokenizer_files_read(file.text, &theirs, error);
    if (status == ORTHIC_OK)
        status = error_suffix(error, tokenizer_files_check_same(request->tokenizer, &theirs, error),
                              "; write the shards again with the first");
    tokenizer_files_free(&theirs);
    return status;
}

static orthic_status read_sources(const corpus_request *request, const stream_options *options,
                                  corpus *data, orthic_error *error) {
    corpus_source *first = &data->main, *second = &data->held_out;
    TRY(first->is_text ? read_text(data, first, request->path, options, error)
                       : map_shards(data, first, false, error));
    data->has_own_held_out = request->val_path || has_validation_shards(&first->files);
    data->train_count = data->has_own_held_out ? data->count : data->count * 9 / 10;
    if (!request->val_path)
        return map_shards(data, first, true, error);
    if (first->is_text != second->is_text && !options->rules.tokenizer)
        return FAIL(error, ORTHIC_INVALID,
                    "one of data and val_data is text and the other token shards; set tokenizer");
    return second->is_text ? read_text(data, second, request->val_path, options, error)
                           : map_shards(data, second, has_validation_shards(&second->files), error);
}

orthic_status corpus_open(const corpus_request *request, corpus *data, orthic_error *error) {
    *data = (corpus){0};
    TRY(find_source(request, request->path, &data->main, error));
    if (request->val_path)
        TRY(find_source(request, request->val_path, &data->held_out, error));
    data->parts = calloc((size_t)(data->main.files.count + data->held_out.files.count) + 2,
                         sizeof *data->parts);
    if (!data->parts)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to list %s", request->path);
    text_tokenizer opened = {0};
    stream_options options = request->stream;
    orthic_status status = ORTHIC_OK;
    if (has_tokenizer(request->tokenizer) && (data->main.is_text || data->held_out.is_text)) {
        status = tokenizer_open(request->tokenizer, &opened, error);
        if (status == ORTHIC_OK && request->vocab_size)
            status = tokenizer_check_fits(&opened, request->tokenizer, request->vocab_size, error);
        options.rules.tokenizer = &opened;
    }
    if (status == ORTHIC_OK)
        status = read_sources(request, &options, data, error);
    tokenizer_close(&opened);
    TRY(status);
    return data->count > 0 ? ORTHIC_OK
                           : FAIL(error, ORTHIC_BAD_DATA, "the data %s is empty", request->path);
}

/* Half of the tokens follow from the one before; in the others, small ids are the likelier. */
orthic_status corpus_generate(int64_t count, int64_t least, int64_t vocab_size, corpus *data,
                              orthic_error *error) {
    count = max_i64(least, min_i64(count, 1 << 22));
    *data =
        (corpus){calloc(1, sizeof *data->parts), .train_count = count, .vocab_size = vocab_size};
    if (!data->parts)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the tokens");
    TRY(buffer_reserve(&data->main.tokens, count * (int64_t)sizeof(uint32_t), error));
    uint32_t *tokens = (uint32_t *)data->main.tokens.data;
    for (int64_t i = 0; i < count; i++) {
        const bool follows = i > 0 && random_bits(0, (uint64_t)i) % 2;
        const double draw =
            follows ? random_uniform(1, tokens[i - 1]) : random_uniform(2, (uint64_t)i);
        tokens[i] = (uint32_t)min_i64(vocab_size, (int64_t)pow((double)vocab_size + 1, draw)) - 1;
    }
    add_part(data, (token_array){tokens, count, sizeof *tokens}, NULL);
    return ORTHIC_OK;
}

void corpus_close(corpus *data) {
    for (int64_t i = 0; i < data->part_count; i++)
        if (data->parts[i].path)
            shard_unmap(&data->parts[i].array);
    free(data->parts);
    free(data->main.tokens.data);
    free(data->held_out.tokens.data);
    data_files_free(&data->main.files);
    data_files_free(&data->held_out.files);
}

static orthic_status refuse_token(const corpus_part *part, int64_t index, int64_t vocab_size,
                                  orthic_error *error) {
    return FAIL(error, ORTHIC_BAD_DATA,
                "%s has token %" PRIu32 " at position %" PRId64
                ", outside the vocabulary: vocab_size is %" PRId64,
                part->path ? part->path : "the text", token_at(&part->array, index), index,
                vocab_size);
}

static const corpus_part *part_holding(const corpus *data, int64_t position) {
    int64_t low = 0, high = data->part_count - 1;
    while (low < high) {
        const int64_t middle = (low + high + 1) / 2;
        if (data->parts[middle].first <= position)
            low = middle;
        else
            high = middle - 1;
    }
    return &data->parts[low];
}

orthic_status corpus_read(const corpus *data, int64_t first, int64_t count, int64_t vocab_size,
                          int32_t *tokens, orthic_error *error) {
    const corpus_part *part = part_holding(data, first);
    for (int64_t i = 0; i < count; i++) {
        while (first + i >= part->first + part->array.count)
            part++;
        const uint32_t token = token_at(&part->array, first + i - part->first);
        if (token >= vocab_size)
            return refuse_token(part, first + i - part->first, vocab_size, error);
        tokens[i] = (int32_t)token;
    }
    return ORTHIC_OK;
}

orthic_status corpus_check_vocabulary(const corpus *data, int64_t vocab_size, orthic_error *error) {
    for (const corpus_part *part = data->parts; part < data->parts + data->part_count; part++) {
        if (vocab_size >= INT64_C(1) << 8 * part->array.token_bytes)
            continue;
        const int64_t share = part->path ? CHECKED_TOKENS / data->part_count : INT64_MAX;
        for (int64_t i = 0; i < min_i64(part->array.count, share); i++)
            if (token_at(&part->array, i) >= vocab_size)
                return refuse_token(part, i, vocab_size, error);
    }
    return ORTHIC_OK;
}
