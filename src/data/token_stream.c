#include "data/token_stream.h"

#include <stdlib.h>
#include <string.h>

#include "threads/parallel.h"

enum { PIECES_PER_THREAD = 8 };

typedef struct {
    text_piece piece;
    byte_buffer tokens;
    int64_t documents, leading; /* the tokens of the separator that it starts with */
    orthic_status status;
    orthic_error error;
} piece_task;

typedef struct {
    const stream_options *options;
    token_sink *sink;
    void *user;
    stream_counts *counts;
    piece_task *tasks;
    tokenizer_memory *memories; /* by thread */
    int64_t count, capacity, documents;
    bool has_tokens;
} stream;

typedef struct {
    const text_tokenizer *tokenizer;
    tokenizer_memory *memory;
    piece_task *task;
} task_view;

static orthic_status add_text(const task_view *v, const char *text, int64_t count, bool opens,
                              bool closes, orthic_error *error) {
    const text_tokenizer *t = v->tokenizer;
    byte_buffer *tokens = &v->task->tokens;
    if (opens && closes && count == 0)
        return ORTHIC_OK;
    v->task->documents += opens;
    if (opens && (t ? t->end_of_text != NO_TOKEN : v->task->piece.is_json)) {
        if (tokens->count == 0)
            v->task->leading = t ? 1 : 2;
        TRY(t ? buffer_append(tokens, &t->end_of_text, sizeof(int32_t), error)
              : buffer_append(tokens, "\n\n", 2, error));
    }
    if (!t)
        return buffer_append(tokens, text, count, error);
    if (opens)
        TRY(marks_append(&t->before, tokens, error));
    TRY(tokenizer_encode(t, v->memory, text, count, tokens, error));
    return closes ? marks_append(&t->after, tokens, error) : ORTHIC_OK;
}

static orthic_status add_document(const char *text, int64_t count, void *view,
                                  orthic_error *error) {
    return add_text(view, text, count, true, true, error);
}

static void shorten_ids(byte_buffer *ids) {
    for (int64_t i = 0; i < ids->count / 4; i++)
        memmove(ids->data + 2 * i, ids->data + 4 * i, 2); /* little-endian */
    ids->count /= 2;
}

static void encode_piece(void *argument, int64_t index, orthic_context *worker) {
    const stream *s = argument;
    const text_rules *rules = &s->options->rules;
    piece_task *task = &s->tasks[index];
    const text_piece *piece = &task->piece;
    task_view view = {rules->tokenizer, &s->memories[worker - s->options->context->workers], task};
    task->tokens.count = task->documents = task->leading = 0;
    task->status =
        piece->is_json
            ? piece_each_document(piece, rules->text_field, add_document, &view, &task->error)
            : error_prefix(&task->error,
                           add_text(&view, piece->text.data, piece->text.count, piece->opens,
                                    piece->closes, &task->error),
                           "%s: ", piece->path);
    if (token_bytes_of(rules->tokenizer) == 2)
        shorten_ids(&task->tokens);
}

static orthic_status flush(stream *s, orthic_error *error) {
    const orthic_callbacks *callbacks = s->options->callbacks;
    const text_tokenizer *t = s->options->rules.tokenizer;
    const int size = token_bytes_of(t);
    if (callbacks && callbacks->should_stop && callbacks->should_stop(callbacks->user))
        return FAIL(error, ORTHIC_INTERRUPTED, "stopped while reading the data");
    parallel_for(s->options->context, s->count, encode_piece, s);
    for (const piece_task *task = s->tasks; task < s->tasks + s->count; task++) {
        if (task->status != ORTHIC_OK)
            return FAIL(error, task->status, "%s", task->error.message);
        s->documents += task->documents, s->counts->documents += task->documents;
        if (t && t->end_of_text == NO_TOKEN && s->documents > 1)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "the tokenizer has no end-of-text token to put between documents; name one "
                        "as eos_token in a tokenizer_config.json beside its " TOKENIZER_FILE);
        const int64_t skipped = s->has_tokens ? 0 : task->leading,
                      count = task->tokens.count / size - skipped;
        s->has_tokens |= count > 0;
        if (count > 0)
            TRY(s->sink((token_array){task->tokens.data + skipped * size, count, size}, s->user,
                        error));
    }
    s->count = 0;
    return ORTHIC_OK;
}

static orthic_status read_files(stream *s, const data_files *list, piece_reader *reader,
                                orthic_error *error) {
    for (const data_file *file = list->files; file < list->files + list->count; file++) {
        if (file->kind != FILE_TEXT && list->is_folder)
            continue;
        TRY(piece_reader_open(reader, file->path, !list->is_folder, error));
        while (reader->stream) {
            if (s->count == s->capacity)
                TRY(flush(s, error));
            TRY(piece_reader_next(reader, &s->tasks[s->count].piece, error));
            s->counts->bytes += s->tasks[s->count++].piece.text.count;
        }
        s->counts->files++, s->counts->json_files += reader->is_json;
    }
    return flush(s, error);
}

static orthic_status check_list(const char *path, const data_files *list, bool raw_bytes,
                                orthic_error *error) {
    if (!list->is_folder && list->count_of[FILE_BINARY] > 0 && !raw_bytes)
        return FAIL(error, ORTHIC_BAD_DATA, "%s is neither text nor a token shard; %s", path,
                    path_has_extension(path, ".gz") || path_has_extension(path, ".zst")
                        ? "unpack it first"
                        : "set raw_bytes to use its bytes");
    if (list->is_folder && list->count_of[FILE_TEXT] == 0)
        return FAIL(error, ORTHIC_BAD_DATA, "the folder %s holds no text files or token shards",
                    path);
    return ORTHIC_OK;
}

orthic_status token_stream_run(const char *path, const data_files *list,
                               const stream_options *options, token_sink *sink, void *user,
                               stream_counts *counts, orthic_error *error) {
    TRY(check_list(path, list, options->rules.raw_bytes, error));
    const int threads = options->context->threads;
    stream s = {options, sink, user, counts, .capacity = (int64_t)threads * PIECES_PER_THREAD};
    piece_reader reader = {&options->rules};
    s.tasks = calloc((size_t)s.capacity, sizeof *s.tasks);
    s.memories = calloc((size_t)threads, sizeof *s.memories);
    const orthic_status status = s.tasks && s.memories
                                     ? read_files(&s, list, &reader, error)
                                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", path);
    piece_reader_free(&reader);
    for (int64_t i = 0; s.tasks && i < s.capacity; i++) {
        free(s.tasks[i].piece.text.data);
        free(s.tasks[i].tokens.data);
    }
    for (int i = 0; s.memories && i < threads; i++)
        tokenizer_memory_free(&s.memories[i]);
    free(s.tasks);
    free(s.memories);
    return status;
}
