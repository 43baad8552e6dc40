#include "orthic/tokenizer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "data/token_stream.h"
#include "formats/model_files.h"
#include "report/events.h"

struct orthic_tokenizer {
    tokenizer_files files;
    text_tokenizer opened;
    tokenizer_memory memory;
    byte_buffer ids, text;
};

orthic_status orthic_tokenizer_open(const char *path, orthic_tokenizer **tokenizer,
                                    orthic_error *error) {
    if (!path || !tokenizer)
        return FAIL(error, ORTHIC_INVALID, "%s is NULL", path ? "tokenizer" : "path");
    orthic_tokenizer *made = *tokenizer = calloc(1, sizeof *made);
    if (!made)
        return OUT_OF_MEMORY(error, (int64_t)sizeof *made, "the tokenizer");
    orthic_status status = tokenizer_files_read(path, &made->files, error);
    if (status == ORTHIC_OK)
        status = tokenizer_open(&made->files, &made->opened, error);
    if (status != ORTHIC_OK) {
        orthic_tokenizer_close(made);
        *tokenizer = NULL;
    }
    return status;
}

void orthic_tokenizer_close(orthic_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    tokenizer_close(&tokenizer->opened);
    tokenizer_files_free(&tokenizer->files);
    tokenizer_memory_free(&tokenizer->memory);
    free(tokenizer->ids.data);
    free(tokenizer->text.data);
    free(tokenizer);
}

orthic_status orthic_tokenizer_encode(orthic_tokenizer *tokenizer, const char *text, size_t bytes,
                                      const int32_t **ids, int64_t *count, orthic_error *error) {
    if (!tokenizer || !text || !ids || !count)
        return FAIL(error, ORTHIC_INVALID, "tokenizer, text, ids and count may not be NULL");
    tokenizer->ids.count = 0;
    TRY(marks_append(&tokenizer->opened.before, &tokenizer->ids, error));
    TRY(tokenizer_encode(&tokenizer->opened, &tokenizer->memory, text, (int64_t)bytes,
                         &tokenizer->ids, error));
    TRY(marks_append(&tokenizer->opened.after, &tokenizer->ids, error));
    *ids = (const int32_t *)tokenizer->ids.data,
    *count = tokenizer->ids.count / (int64_t)sizeof **ids;
    return ORTHIC_OK;
}

orthic_status orthic_tokenizer_decode(orthic_tokenizer *tokenizer, const int32_t *ids,
                                      int64_t count, const char **text, size_t *bytes,
                                      orthic_error *error) {
    if (!tokenizer || (!ids && count > 0) || !text || !bytes)
        return FAIL(error, ORTHIC_INVALID, "tokenizer, ids, text and bytes may not be NULL");
    byte_buffer *out = &tokenizer->text;
    out->count = 0;
    TRY(buffer_reserve(out, 0, error));
    for (int64_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= tokenizer->opened.size)
            return FAIL(error, ORTHIC_INVALID,
                        "ids[%" PRId64 "] is %" PRId32 ", but the tokenizer has %" PRId32 " tokens",
                        i, ids[i], tokenizer->opened.size);
        TRY(buffer_reserve(out, tokenizer->opened.longest, error));
        out->count += tokenizer_decode(&tokenizer->opened, ids[i], out->data + out->count);
    }
    out->data[out->count] = '\0';
    *text = out->data, *bytes = (size_t)out->count;
    return ORTHIC_OK;
}

static orthic_status refuse_other_work(const char *folder, const char *name, void *argument,
                                       orthic_error *error) {
    (void)argument;
    if (path_has_extension(name, ".bin") || strcmp(name, CONFIG_FILE) == 0 ||
        strcmp(name, RUN_MARKER) == 0)
        return FAIL(error, ORTHIC_INVALID, "%s already holds %s; choose another out", folder, name);
    return ORTHIC_OK;
}

static orthic_status write_shards(const char *path, const stream_options *options,
                                  shard_writer *writer, orthic_error *error) {
    const double start = system_seconds();
    data_files list;
    stream_counts counts = {0};
    orthic_status status = data_files_find(path, writer->folder, &list, error);
    if (status == ORTHIC_OK && list.count_of[FILE_SHARD] > 0)
        status = FAIL(error, ORTHIC_BAD_DATA, "%s holds token shards already; name text", path);
    if (status == ORTHIC_OK)
        status = folder_create(writer->folder, error);
    if (status == ORTHIC_OK)
        status = token_stream_run(path, &list, options, shard_writer_add, writer, &counts, error);
    data_files_free(&list);
    TRY(status);
    if (writer->total == 0)
        return FAIL(error, ORTHIC_BAD_DATA, "the data %s is empty", path);
    TRY(shard_writer_close(writer, error));
    notice(options->callbacks, "%s: %s tokens in %s shard%s, from %s document%s of %s, in %s", path,
           count_text(writer->total).text, count_text(writer->shards).text, plural(writer->shards),
           count_text(counts.documents).text, plural(counts.documents),
           bytes_text(counts.bytes).text, seconds_text(system_seconds() - start).text);
    return ORTHIC_OK;
}

static orthic_status write_all(const orthic_tokenizer *tokenizer, const char *data,
                               const char *val_data, const stream_options *options,
                               shard_writer writers[2], orthic_error *error) {
    const char *out = writers->folder;
    tokenizer_files there = {0};
    orthic_status status =
        path_is_folder(out) ? folder_visit(out, refuse_other_work, NULL, error) : ORTHIC_OK;
    if (status == ORTHIC_OK && path_exists(path_join(out, TOKENIZER_FILE).text))
        status = tokenizer_files_read(out, &there, error);
    if (status == ORTHIC_OK && has_tokenizer(&there))
        status = error_suffix(error, tokenizer_files_check_same(&tokenizer->files, &there, error),
                              "; choose another out");
    tokenizer_files_free(&there);
    TRY(status);
    if (val_data) /* the smaller first, so that its faults show early */
        TRY(write_shards(val_data, options, &writers[1], error));
    TRY(write_shards(data, options, &writers[0], error));
    TRY(tokenizer_files_write(&tokenizer->files, out, error));
    TRY(shard_writer_publish(&writers[1], error));
    return shard_writer_publish(&writers[0], error);
}

static orthic_status check_options(const orthic_tokenize_options *o, orthic_error *error) {
    if (!o->text_field || !o->name)
        return FAIL(error, ORTHIC_INVALID, "%s is NULL", o->name ? "text_field" : "name");
    if (!*o->name || *o->name == '.' || strlen(o->name) > 200 || strchr(o->name, '/') ||
        shard_is_validation(o->name))
        return FAIL(error, ORTHIC_INVALID,
                    "name is '%.200s'; it must be a plain name for files, without the word val",
                    o->name);
    if (o->shard_tokens < 1 || o->shard_tokens > INT32_MAX)
        return FAIL(error, ORTHIC_INVALID, "shard_tokens is %" PRId64 "; it must be from 1 to %d",
                    o->shard_tokens, INT32_MAX);
    return ORTHIC_OK;
}

orthic_status orthic_tokenize(const orthic_tokenizer *tokenizer, const char *data, const char *out,
                              const orthic_tokenize_options *options,
                              const orthic_callbacks *callbacks, int64_t *tokens,
                              orthic_error *error) {
    orthic_tokenize_options o = orthic_tokenize_defaults();
    orthic_callbacks calls;
    if (!tokenizer || !data || !out)
        return FAIL(error, ORTHIC_INVALID, "tokenizer, data and out may not be NULL");
    TRY(options_read(&o, sizeof o, options, "options", error));
    TRY(check_options(&o, error));
    TRY(callbacks_read(callbacks, &calls, error));
    stream_options stream = {{&tokenizer->opened, o.text_field}, NULL, &calls};
    TRY(orthic_context_create(&(orthic_context_options){sizeof(orthic_context_options), o.threads},
                              &stream.context, error));
    shard_writer writers[] = {{out, o.name, "train", o.shard_tokens, 1},
                              {out, o.name, "val", o.shard_tokens, 0}};
    const orthic_status status = write_all(tokenizer, data, o.val_data, &stream, writers, error);
    for (int i = 0; status != ORTHIC_OK && i < COUNT_OF(writers); i++)
        shard_writer_discard(&writers[i]);
    if (status == ORTHIC_OK && tokens)
        *tokens = writers[0].total + writers[1].total;
    orthic_context_destroy(stream.context);
    return status;
}
