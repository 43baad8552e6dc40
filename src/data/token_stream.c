#include "data/token_stream.h"

#include <pthread.h>
#include <stdlib.h>

#include "threads/parallel.h"

enum { PIECES_PER_THREAD = 8 };

typedef struct {
    data_file *file;
    file_piece piece;
    piece_tokens made;
    orthic_status status;
    orthic_error error;
} piece_task;

typedef struct {
    piece_task *tasks;
    int64_t count;
} task_batch;

/* While the threads encode one batch, the calling thread first reads the next, so decompressing
 * costs no more than its share of all cores. */
typedef struct {
    const stream_options *options;
    data_files *list;
    file_use use;
    token_sink *sink;
    void *user;

    row_reader reader;
    data_file *file; /* being read, or the next to look at */
    bool is_open;
    task_batch encoding, ahead;
    int64_t capacity; /* of each */
    pthread_t caller;
    bool has_read_ahead;
    orthic_status read_status;
    orthic_error read_error;

    tokenizer_memory *memories; /* by thread */
    int64_t documents;
    bool has_tokens;
    orthic_error first_bad_row;
} stream;

static orthic_status refuse_binary(const char *path, const text_rules *rules, orthic_error *error) {
    if (path_has_extension(path, ".arrow") || path_has_extension(path, ".feather"))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is in Arrow's format; save it as Parquet, as with "
                    "datasets.load_from_disk(FOLDER).to_parquet(FILE)",
                    path);
    return FAIL(error, ORTHIC_BAD_DATA,
                "%s is neither text, rows nor a file of a token shard; if it is an archive, "
                "unpack it%s",
                path, rules->tokenizer ? "" : ", or set raw_bytes to use its bytes");
}

static orthic_status open_file(stream *s, orthic_error *error) {
    const text_rules *rules = &s->options->rules;
    data_file *file = s->file;
    const bool was_taken_for_text = file->kind == FILE_TEXT; /* as a pipe is */
    TRY(reader_open(&s->reader, file->path, !s->list->is_folder, error));
    file->kind = s->reader.kind, file->compression = s->reader.source.input.compression;
    if (file->kind != FILE_TEXT && !has_rows(file->kind) && !rules->raw_bytes &&
        !(rules->follows_release_0_1 && was_taken_for_text))
        return refuse_binary(file->path, rules, error);
    s->is_open = true;
    return ORTHIC_OK;
}

static orthic_status read_batch(stream *s, task_batch *batch, orthic_error *error) {
    int64_t bytes = 0;
    batch->count = 0;
    while (s->file < s->list->files + s->list->count && batch->count < s->capacity &&
           bytes < 16 * s->capacity * PIECE_BYTES) {
        if (s->file->use != s->use) {
            s->file++;
            continue;
        }
        if (!s->is_open)
            TRY(open_file(s, error));
        piece_task *task = &batch->tasks[batch->count];
        TRY(reader_next(&s->reader, &task->piece, error));
        task->file = s->file, batch->count++, bytes += task->piece.bytes;
        if (task->piece.closes && *s->reader.remark.message)
            TRY(data_files_remark(s->list, error, "%s", s->reader.remark.message));
        if (task->piece.closes)
            s->is_open = false, s->file++;
    }
    return ORTHIC_OK;
}

/* Only on the calling thread, where a signal can end the wait on a pipe. */
static void read_ahead(stream *s) {
    if (!pthread_equal(pthread_self(), s->caller) || s->has_read_ahead)
        return;
    s->has_read_ahead = true, s->ahead.count = 0;
    if (s->read_status == ORTHIC_OK)
        s->read_status = read_batch(s, &s->ahead, &s->read_error);
}

static void encode_piece(void *argument, int64_t index, orthic_context *worker) {
    stream *s = argument;
    piece_task *task = &s->encoding.tasks[index];
    task->status =
        documents_encode(&s->options->rules, &s->memories[worker - s->options->context->workers],
                         &task->piece, &task->made, &task->error);
    read_ahead(s);
}

static orthic_status take_note(stream *s, const piece_task *task, orthic_error *error) {
    const piece_tokens *made = &task->made;
    data_file *file = task->file;
    if (made->counts.bad_rows > 0 && !*s->first_bad_row.message)
        s->first_bad_row = made->first_bad_row;
    if (made->counts.bad_rows > 0 && file->counts.bad_rows == 0)
        TRY(data_files_remark(s->list, error, "warning: the first bad row of a file is %s",
                              made->first_bad_row.message));
    if (made->is_not_utf8 && !file->is_not_utf8 && !s->options->rules.raw_bytes)
        TRY(data_files_remark(
            s->list, error,
            "warning: %s is not UTF-8, so its accents and other signs become the wrong "
            "tokens; convert it, as with iconv -f windows-1252 -t utf-8",
            file->path));
    file->is_not_utf8 |= made->is_not_utf8;
    read_counts_add(&file->counts, &made->counts);
    return ORTHIC_OK;
}

static orthic_status deliver(stream *s, const piece_task *task, orthic_error *error) {
    const text_tokenizer *t = s->options->rules.tokenizer;
    if (task->status != ORTHIC_OK)
        return FAIL(error, task->status, "%s", task->error.message);
    TRY(take_note(s, task, error));
    s->documents += task->made.counts.documents;
    if (t && t->end_of_text == NO_TOKEN && s->documents > 1)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the tokenizer has no end-of-text token to put between documents; name one "
                    "as eos_token in a tokenizer_config.json beside its " TOKENIZER_FILE);
    const int size = token_bytes_of(t);
    const int64_t skipped = s->has_tokens ? 0 : task->made.leading,
                  count = task->made.tokens.count / size - skipped;
    s->has_tokens |= count > 0;
    return count > 0 ? s->sink((token_array){task->made.tokens.data + skipped * size, count, size},
                               s->user, error)
                     : ORTHIC_OK;
}

/* A fault in reading counts only after the pieces before it, so the first fault is named. */
static orthic_status run(stream *s, orthic_error *error) {
    const orthic_callbacks *callbacks = s->options->callbacks;
    do {
        if (callbacks && callbacks->should_stop && callbacks->should_stop(callbacks->user))
            return FAIL(error, ORTHIC_INTERRUPTED, "stopped while reading the data");
        const task_batch spent = s->encoding;
        s->encoding = s->ahead, s->ahead = spent, s->has_read_ahead = false;
        parallel_for(s->options->context, s->encoding.count, encode_piece, s);
        read_ahead(s);
        for (int64_t i = 0; i < s->encoding.count; i++) {
            piece_task *task = &s->encoding.tasks[i];
            TRY(deliver(s, task, error));
            /* Kept for reuse, every task's buffer would in time grow to the largest piece's. */
            buffer_reuse(&task->made.tokens, 0);
        }
    } while (s->ahead.count > 0);
    if (s->read_status != ORTHIC_OK)
        return FAIL(error, s->read_status, "%s", s->read_error.message);
    if (s->documents == 0 && *s->first_bad_row.message)
        return FAIL(error, ORTHIC_BAD_DATA, "no row is good: %s", s->first_bad_row.message);
    return ORTHIC_OK;
}

orthic_status token_stream_run(data_files *list, file_use use, const stream_options *options,
                               token_sink *sink, void *user, orthic_error *error) {
    const int threads = options->context->threads;
    const int64_t capacity = (int64_t)threads * PIECES_PER_THREAD;
    piece_task *tasks = calloc(2 * (size_t)capacity, sizeof *tasks);
    stream s = {.options = options,
                .list = list,
                .use = use,
                .sink = sink,
                .user = user,
                .reader = {.rules = &options->rules},
                .file = list->files,
                .encoding = {.tasks = tasks},
                .ahead = {.tasks = tasks ? tasks + capacity : NULL},
                .capacity = capacity,
                .caller = pthread_self(),
                .memories = calloc((size_t)threads, sizeof(tokenizer_memory))};
    const orthic_status status =
        tasks && s.memories ? run(&s, error)
                            : FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", list->path);
    reader_free(&s.reader);
    for (int64_t i = 0; tasks && i < 2 * capacity; i++) {
        piece_free(&tasks[i].piece);
        free(tasks[i].made.tokens.data);
    }
    for (int i = 0; s.memories && i < threads; i++)
        tokenizer_memory_free(&s.memories[i]);
    free(tasks);
    free(s.memories);
    return status;
}
