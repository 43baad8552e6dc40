#include "data/corpus.h"

#include <math.h>
#include <stdlib.h>

#include "base/system.h"
#include "data/selection.h"
#include "data/shard_tokenizers.h"
#include "files/checksum.h"

enum { GPT2_VOCAB = 50304, LLAMA3_VOCAB = 128256 };
enum { WHOLLY_HASHED_BYTES = 4 << 20, SHARD_SAMPLES = 16, SAMPLE_BYTES = 4096 };
enum { CHECKED_TOKENS = 1 << 24 };

static void add_part(corpus *data, token_array array, token_shard shard) {
    data->parts[data->part_count++] =
        (corpus_part){.array = array, .first = data->count, .shard = shard};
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

static orthic_status read_text(corpus *data, data_files *list, file_use use,
                               const stream_options *options, orthic_error *error) {
    const text_tokenizer *t = options->rules.tokenizer;
    byte_buffer *tokens = &data->tokens[use];
    TRY(token_stream_run(
        list, use, options, keep_tokens,
        &(text_target){.path = list->path, .tokens = tokens, .room = system_memory_available()},
        error));
    add_part(data,
             (token_array){.tokens = tokens->data,
                           .count = tokens->count / token_bytes_of(t),
                           .token_bytes = token_bytes_of(t)},
             (token_shard){0});
    data->vocab_size = t ? t->size : BYTE_VOCAB;
    data->fingerprint = checksum(data->fingerprint, tokens->data, tokens->count);
    return ORTHIC_OK;
}

/* Hashes all of a small shard, or the length and evenly spaced samples. */
static orthic_status hash_shard(const token_shard *shard, uint64_t *sum, orthic_error *error) {
    const int64_t bytes = shard->count * shard->token_bytes;
    const bool is_sampled = bytes > WHOLLY_HASHED_BYTES;
    const int64_t size = is_sampled ? SAMPLE_BYTES : bytes;
    byte_buffer sample = {0};
    orthic_status status = buffer_reserve(&sample, size, error);
    if (is_sampled)
        *sum = random_bits(*sum, (uint64_t)bytes);
    for (int64_t i = 0; status == ORTHIC_OK && i < (is_sampled ? SHARD_SAMPLES : 1); i++) {
        status =
            shard_read(shard, (bytes - size) * i / (SHARD_SAMPLES - 1), size, sample.data, error);
        *sum = checksum(*sum, sample.data, status == ORTHIC_OK ? size : 0);
    }
    free(sample.data);
    return status;
}

static orthic_status add_shards(corpus *data, const data_files *list, file_use use,
                                orthic_error *error) {
    FOR_EACH_FILE (file, list) {
        if (file->use != use)
            continue;
        token_shard shard;
        TRY(shard_open(file->path, &shard, error));
        add_part(data, (token_array){.count = shard.count, .token_bytes = shard.token_bytes},
                 shard);
        const token_shard *first = &data->parts->shard;
        if (first->path && shard.token_bytes != first->token_bytes)
            return FAIL(error, ORTHIC_BAD_DATA, "the shards %s and %s are of different formats",
                        first->path, file->path);
        if (list == &data->files)
            data->vocab_size = shard.token_bytes == 2 ? GPT2_VOCAB : LLAMA3_VOCAB;
        data->fingerprint += file->split == SPLIT_VALIDATION;
        TRY(hash_shard(&shard, &data->fingerprint, error));
    }
    return ORTHIC_OK;
}

static orthic_status add_files(corpus *data, data_files *list, file_use use,
                               const stream_options *options, orthic_error *error) {
    return is_text(list) ? read_text(data, list, use, options, error)
                         : add_shards(data, list, use, error);
}

static orthic_status read_all(const stream_options *options, corpus *data, orthic_error *error) {
    data_files *held_out = data->val_files.path ? &data->val_files : &data->files;
    if (data->files.path && is_text(&data->files) != is_text(held_out) && !options->rules.tokenizer)
        return FAIL(error, ORTHIC_INVALID,
                    "one of data and val_data is text and the other token shards; set tokenizer");
    TRY(add_files(data, &data->files, READ_FOR_TRAINING, options, error));
    data->has_own_held_out = data_files_count(held_out, READ_AS_HELD_OUT, NULL) > 0;
    data->train_count = data->count;
    if (data->has_own_held_out)
        TRY(add_files(data, held_out, READ_AS_HELD_OUT, options, error));
    if (data->has_own_held_out && held_out == &data->files && data->count - data->train_count < 2) {
        data->has_own_held_out = false, data->count = data->train_count;
        TRY(data_files_remark(held_out, error, "warning: the validation split of %s is empty",
                              held_out->path));
    }
    if (!data->has_own_held_out)
        data->train_count = data->count * 9 / 10;
    return ORTHIC_OK;
}

static orthic_status find_files(const corpus_request *request, const char *path,
                                data_purpose purpose, data_files *list, byte_buffer *ends,
                                orthic_error *error) {
    if (!path)
        return ORTHIC_OK;
    TRY(data_files_select(path, request->own_folder, &request->stream.rules, purpose, list, error));
    return shard_tokenizers_read(list, &request->stream.rules, request->tokenizer, ends, error);
}

orthic_status corpus_open(const corpus_request *request, corpus *data, orthic_error *error) {
    const char *path = request->path ? request->path : request->val_path;
    *data = (corpus){0};
    TRY(find_files(request, request->path, request->val_path ? FOR_TRAINING_ALONE : FOR_TRAINING,
                   &data->files, &data->shard_ends, error));
    TRY(find_files(request, request->val_path, FOR_EVALUATION, &data->val_files, NULL, error));
    data->parts =
        calloc((size_t)(data->files.count + data->val_files.count) + 2, sizeof *data->parts);
    if (!data->parts)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to list %s", path);
    text_tokenizer opened = {0};
    stream_options options = request->stream;
    orthic_status status = ORTHIC_OK;
    if (has_tokenizer(request->tokenizer) && (is_text(&data->files) || is_text(&data->val_files))) {
        status = tokenizer_open(request->tokenizer, &opened, error);
        if (status == ORTHIC_OK && request->vocab_size)
            status = tokenizer_check_fits(&opened, request->tokenizer, request->vocab_size, error);
        options.rules.tokenizer = &opened;
    }
    if (status == ORTHIC_OK)
        status = read_all(&options, data, error);
    tokenizer_close(&opened);
    TRY(status);
    return data->count > 0 ? ORTHIC_OK : FAIL(error, ORTHIC_BAD_DATA, "the data %s is empty", path);
}

/* Half of the tokens follow from the one before; in the others, small ids are the likelier. */
orthic_status corpus_generate(int64_t count, int64_t least, int64_t vocab_size, corpus *data,
                              orthic_error *error) {
    count = max_i64(least, min_i64(count, 1 << 22));
    *data = (corpus){
        .parts = calloc(1, sizeof *data->parts), .train_count = count, .vocab_size = vocab_size};
    if (!data->parts)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the tokens");
    TRY(buffer_reserve(data->tokens, count * (int64_t)sizeof(uint32_t), error));
    uint32_t *tokens = (uint32_t *)data->tokens->data;
    for (int64_t i = 0; i < count; i++) {
        const bool follows = i > 0 && random_bits(0, (uint64_t)i) % 2;
        const double draw =
            follows ? random_uniform(1, tokens[i - 1]) : random_uniform(2, (uint64_t)i);
        tokens[i] = (uint32_t)min_i64(vocab_size, (int64_t)pow((double)vocab_size + 1, draw)) - 1;
    }
    add_part(data, (token_array){.tokens = tokens, .count = count, .token_bytes = sizeof *tokens},
             (token_shard){0});
    return ORTHIC_OK;
}

void corpus_close(corpus *data) {
    free(data->parts);
    free(data->shard_ends.data);
    for (int i = 0; i < COUNT_OF(data->tokens); i++)
        free(data->tokens[i].data);
    data_files_free(&data->files);
    data_files_free(&data->val_files);
}

/* Copies a part's tokens from `first` on, unless `tokens` is NULL, and checks them. */
static orthic_status read_part(const corpus_part *part, int64_t first, int64_t count,
                               int64_t vocab_size, int32_t *tokens, orthic_error *error) {
    union {
        uint16_t u16[1 << 12];
        uint32_t u32[1 << 12];
    } block;
    const int size = part->array.token_bytes;
    const int64_t most = COUNT_OF(block.u32);
    for (int64_t at = first; at < first + count; at += most) {
        token_array array = {
            .tokens = &block, .count = min_i64(most, first + count - at), .token_bytes = size};
        if (part->shard.path)
            TRY(shard_read(&part->shard, at * size, array.count * size, &block, error));
        else
            array.tokens = (const char *)part->array.tokens + at * size;
        for (int64_t i = 0; i < array.count; i++) {
            const uint32_t token = token_at(&array, i);
            if (token >= vocab_size)
                return FAIL(error, ORTHIC_BAD_DATA,
                            "%s has token %" PRIu32 " at position %" PRId64
                            ", outside the vocabulary: vocab_size is %" PRId64,
                            part->shard.path ? part->shard.path : "the text", token, at + i,
                            vocab_size);
            if (tokens)
                *tokens++ = (int32_t)token;
        }
    }
    return ORTHIC_OK;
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
    for (const corpus_part *part = part_holding(data, first); count > 0; part++) {
        const int64_t share = min_i64(count, part->first + part->array.count - first);
        TRY(read_part(part, first - part->first, share, vocab_size, tokens, error));
        first += share, tokens += share, count -= share;
    }
    return ORTHIC_OK;
}

orthic_status corpus_check_vocabulary(const corpus *data, int64_t vocab_size, orthic_error *error) {
    for (const corpus_part *part = data->parts; part < data->parts + data->part_count; part++) {
        const int64_t share = part->shard.path ? CHECKED_TOKENS / data->part_count : INT64_MAX;
        if (vocab_size < INT64_C(1) << 8 * part->array.token_bytes)
            TRY(read_part(part, 0, min_i64(part->array.count, share), vocab_size, NULL, error));
    }
    return ORTHIC_OK;
}
