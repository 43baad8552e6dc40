/* Writes data as token shards. */
#include <inttypes.h>
#include <string.h>

#include "base/system.h"
#include "data/selection.h"
#include "data/token_stream.h"
#include "report/data_report.h"
#include "report/events.h"
#include "train/tokenizing/api_tokenizer.h"
#include "train/tokenizing/tokenizer_folder.h"

static orthic_status write_shards(data_files *list, file_use use, const stream_options *options,
                                  shard_writer *writer, orthic_error *error) {
    const double start = system_seconds();
    if (data_files_count(list, use, NULL) == 0)
        return ORTHIC_OK;
    TRY(folder_create(writer->folder, error));
    TRY(token_stream_run(list, use, options, shard_writer_add, writer, error));
    if (writer->total == 0)
        return FAIL(error, ORTHIC_BAD_DATA, "the %sdata %s is empty",
                    use == READ_AS_HELD_OUT ? "validation " : "", list->path);
    TRY(shard_writer_close(writer, error));
    read_counts counts = {0};
    data_files_count(list, use, &counts);
    notice(options->callbacks, "%s: %s tokens in %s %s shard%s, from %s document%s of %s, in %s",
           list->path, count_text(writer->total).text, count_text(writer->shards).text,
           writer->kind, plural(writer->shards), count_text(counts.documents).text,
           plural(counts.documents), bytes_text(counts.bytes).text,
           seconds_text(system_seconds() - start).text);
    return ORTHIC_OK;
}

/* In each pair the training data comes first, and the held-out data second. */
static orthic_status write_all(const orthic_tokenizer *tokenizer, const char *const paths[2],
                               const stream_options *options, data_files lists[2],
                               shard_writer writers[2], orthic_error *error) {
    const char *out = writers->folder;
    const text_rules *rules = &options->rules;
    TRY(tokenizer_folder_check(out, &tokenizer->files, error));
    TRY(data_files_select_text(paths[0], out, rules, paths[1] ? FOR_TRAINING_ALONE : FOR_TRAINING,
                               &lists[0], error));
    if (paths[1])
        TRY(data_files_select_text(paths[1], out, rules, FOR_EVALUATION, &lists[1], error));
    /* The smaller first, so that its faults show early. */
    TRY(write_shards(&lists[paths[1] != NULL], READ_AS_HELD_OUT, options, &writers[1], error));
    TRY(write_shards(&lists[0], READ_FOR_TRAINING, options, &writers[0], error));
    for (int i = 0; i < 2; i++)
        data_report(options->callbacks, &lists[i], rules->text_field);
    TRY(tokenizer_folder_write(out, &tokenizer->files, options->callbacks, error));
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
    stream_options stream = {.rules =
                                 named_field_rules(o.text_field, o.reads_columns, o.skip_bad_rows),
                             .callbacks = &calls};
    stream.rules.tokenizer = &tokenizer->opened;
    TRY(orthic_context_create(
        &(orthic_context_options){.struct_size = sizeof(orthic_context_options),
                                  .threads = o.threads},
        &stream.context, error));
    shard_writer writers[] = {
        {.folder = out, .name = o.name, .kind = "train", .most = o.shard_tokens, .first_number = 1},
        {.folder = out, .name = o.name, .kind = "val", .most = o.shard_tokens}};
    data_files lists[2] = {{0}};
    const orthic_status status =
        write_all(tokenizer, (const char *[]){data, o.val_data}, &stream, lists, writers, error);
    for (int i = 0; i < COUNT_OF(lists); i++)
        data_files_free(&lists[i]);
    for (int i = 0; status != ORTHIC_OK && i < COUNT_OF(writers); i++)
        shard_writer_discard(&writers[i]);
    if (status == ORTHIC_OK && tokens)
        *tokens = writers[0].total + writers[1].total;
    orthic_context_destroy(stream.context);
    return status;
}
