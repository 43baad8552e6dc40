#include "io/corpus.h"

#include <stdlib.h>

#include "base/system.h"
#include "io/checksum.h"
#include "io/text.h"

enum { GPT2_VOCAB = 50304, LLAMA3_VOCAB = 128256 };
enum { SHARD_SAMPLES = 16, SAMPLE_BYTES = 4096, CHECKED_TOKENS = 1 << 24 };

static void add_part(corpus *data, token_array array, const char *path) {
    data->parts[data->part_count++] = (corpus_part){array, data->count, path};
    data->count += array.count;
}

static orthic_status read_text(corpus *data, const char *path, bool raw_bytes,
                               orthic_error *error) {
    const data_files *list = &data->files;
    const bool one_binary = !list->is_folder && list->count_of[FILE_BINARY] > 0;
    if (one_binary && !raw_bytes)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is neither text nor a token shard; set raw_bytes to use its bytes", path);
    const int64_t room = system_memory_available();
    for (const data_file *file = list->files; file < list->files + list->count; file++) {
        const int64_t start = data->text.count;
        if (file->kind != FILE_TEXT && !one_binary)
            continue;
        TRY(buffer_append_file(&data->text, file->path, room - start, error));
        if (!raw_bytes)
            TRY(text_normalize(&data->text, start, error));
        data->files_read++;
    }
    if (data->files_read == 0)
        return FAIL(error, ORTHIC_BAD_DATA, "the folder %s holds no text files or token shards",
                    path);
    add_part(data, (token_array){data->text.data, data->text.count, 1}, NULL);
    data->vocab_size = BYTE_VOCAB;
    data->fingerprint = checksum(0, data->text.data, data->text.count);
    return ORTHIC_OK;
}

/* Of its length and evenly spread samples, which cover a small shard wholly. */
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

static orthic_status map_shards(corpus *data, bool validation, orthic_error *error) {
    const data_files *list = &data->files;
    for (const data_file *file = list->files; file < list->files + list->count; file++) {
        if (file->kind != FILE_SHARD ||
            (list->is_folder && shard_is_validation(file->path)) != validation)
            continue;
        token_array shard;
        TRY(shard_map(file->path, &shard, error));
        add_part(data, shard, file->path);
        if (shard.token_bytes != data->parts->array.token_bytes)
            return FAIL(error, ORTHIC_BAD_DATA, "the shards %s and %s are of different formats",
                        data->parts->path, file->path);
        data->vocab_size = shard.token_bytes == 2 ? GPT2_VOCAB : LLAMA3_VOCAB;
        data->fingerprint = shard_fingerprint(data->fingerprint + validation, &shard);
        data->has_validation_shards = validation;
        data->files_read++;
    }
    return ORTHIC_OK;
}

orthic_status corpus_open(const char *path, const char *own_folder, bool raw_bytes, corpus *data,
                          orthic_error *error) {
    *data = (corpus){0};
    TRY(data_files_find(path, own_folder, &data->files, error));
    data->is_text = data->files.count_of[FILE_SHARD] == 0;
    data->parts = calloc((size_t)data->files.count_of[FILE_SHARD] + 1, sizeof *data->parts);
    if (!data->parts)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to list %s", path);
    if (data->is_text) {
        TRY(read_text(data, path, raw_bytes, error));
    } else {
        TRY(map_shards(data, false, error));
        data->train_count = data->count;
        TRY(map_shards(data, true, error));
    }
    if (!data->has_validation_shards)
        data->train_count = data->count * 9 / 10;
    data->files_skipped = data->files.count - data->files_read;
    return data->count > 0 ? ORTHIC_OK : FAIL(error, ORTHIC_BAD_DATA, "the data %s is empty", path);
}

void corpus_close(corpus *data) {
    for (int64_t i = 0; !data->is_text && i < data->part_count; i++)
        shard_unmap(&data->parts[i].array);
    free(data->parts);
    free(data->text.data);
    data_files_free(&data->files);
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
        const int64_t share = data->is_text ? INT64_MAX : CHECKED_TOKENS / data->part_count;
        for (int64_t i = 0; i < min_i64(part->array.count, share); i++)
            if (token_at(&part->array, i) >= vocab_size)
                return refuse_token(part, i, vocab_size, error);
    }
    return ORTHIC_OK;
}
