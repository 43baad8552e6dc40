#include "data/piece_stream.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "threads/parallel.h"

enum { PIECES_PER_THREAD = 8 };

typedef struct {
    data_file *file;
    file_piece piece;
    void *result;
    orthic_status status;
    orthic_error error;
} piece_task;

typedef struct {
    piece_task *tasks;
    int64_t count;
} task_batch;

/* While the threads work on one batch, the calling thread first reads the next, so decompressing
 * costs no more than its share of all cores. */
typedef struct {
    const stream_options *options;
    data_files *list;
    file_use use;
    const piece_handler *handler;

    row_reader reader;
    data_file *file; /* being read, or the next to look at */
    bool is_open;
    task_batch working, ahead;
    int64_t capacity; /* of each */
    pthread_t caller;
    bool has_read_ahead;
    orthic_status read_status;
    orthic_error read_error;

    tokenizer_memory *memories; /* by thread */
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
                path,
                rules->tokenizer || rules->conversation_fields
                    ? ""
                    : ", or set raw_bytes to use its bytes");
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

static void work_on_piece(void *argument, int64_t index, orthic_context *worker) {
    stream *s = argument;
    piece_task *task = &s->working.tasks[index];
    task->status =
        s->handler->work(s->handler->user, &s->memories[worker - s->options->context->workers],
                         &task->piece, task->result, &task->error);
    read_ahead(s);
}

/* A fault in reading counts only after the pieces before it. */
static orthic_status run(stream *s, orthic_error *error) {
    const orthic_callbacks *callbacks = s->options->callbacks;
    const piece_handler *handler = s->handler;
    do {
        if (callbacks && callbacks->should_stop && callbacks->should_stop(callbacks->user))
            return FAIL(error, ORTHIC_INTERRUPTED, "stopped while reading the data");
        const task_batch spent = s->working;
        s->working = s->ahead, s->ahead = spent, s->has_read_ahead = false;
        parallel_for(s->options->context, s->working.count, work_on_piece, s);
        read_ahead(s);
        for (piece_task *task = s->working.tasks; task < s->working.tasks + s->working.count;
             task++) {
            if (task->status != ORTHIC_OK)
                return FAIL(error, task->status, "%s", task->error.message);
            TRY(handler->deliver(handler->user, task->file, task->result, error));
            if (handler->has_enough && *handler->has_enough)
                return ORTHIC_OK;
            /* Kept for reuse, every task's buffers would in time grow to the largest piece's. */
            handler->release(task->result);
            memset(task->result, 0, (size_t)handler->result_bytes);
        }
    } while (s->ahead.count > 0);
    return s->read_status == ORTHIC_OK ? ORTHIC_OK
                                       : FAIL(error, s->read_status, "%s", s->read_error.message);
}

orthic_status piece_stream_run(data_files *list, file_use use, const stream_options *options,
                               const piece_handler *handler, orthic_error *error) {
    const int threads = options->context->threads;
    const int64_t capacity = (int64_t)threads * PIECES_PER_THREAD;
    piece_task *tasks = calloc(2 * (size_t)capacity, sizeof *tasks);
    char *results = calloc(2 * (size_t)capacity, (size_t)handler->result_bytes);
    const int64_t task_count = tasks && results ? 2 * capacity : 0;
    for (int64_t i = 0; i < task_count; i++)
        tasks[i].result = results + i * handler->result_bytes;
    stream s = {.options = options,
                .list = list,
                .use = use,
                .handler = handler,
                .reader = {.rules = &options->rules},
                .file = list->files,
                .working = {.tasks = tasks},
                .ahead = {.tasks = tasks ? tasks + capacity : NULL},
                .capacity = capacity,
                .caller = pthread_self(),
                .memories = calloc((size_t)threads, sizeof(tokenizer_memory))};
    const orthic_status status =
        task_count > 0 && s.memories
            ? run(&s, error)
            : FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", list->path);
    reader_free(&s.reader);
    for (int64_t i = 0; i < task_count; i++) {
        piece_free(&tasks[i].piece);
        handler->release(tasks[i].result);
    }
    for (int i = 0; s.memories && i < threads; i++)
        tokenizer_memory_free(&s.memories[i]);
    free(tasks);
    free(results);
    free(s.memories);
    return status;
}

orthic_status piece_counts_note(data_files *list, data_file *file, const read_counts *counts,
                                const orthic_error *first_bad_row, orthic_error *error) {
    if (counts->bad_rows > 0 && file->counts.bad_rows == 0)
        TRY(data_files_remark(list, error, "warning: the first bad row of a file is %s",
                              first_bad_row->message));
    read_counts_add(&file->counts, counts);
    return ORTHIC_OK;
}
