/* Reads files in pieces, works on those on all threads, and hands the results on in their order. */
#pragma once

#include "data/data_files.h"
#include "orthic/train.h"
#include "threads/context.h"

typedef struct {
    text_rules rules;
    orthic_context *context;
    const orthic_callbacks *callbacks; /* for should_stop */
} stream_options;

/* A result starts as zeros, and is released whatever became of it. */
typedef struct {
    int64_t result_bytes;
    /* On any thread, with that thread's memory. */
    orthic_status (*work)(const void *user, tokenizer_memory *memory, const file_piece *piece,
                          void *result, orthic_error *error);
    /* On the calling thread. */
    orthic_status (*deliver)(void *user, data_file *file, const void *result, orthic_error *error);
    void (*release)(void *result);
    void *user;
    const bool *has_enough; /* NULL, or set by `deliver` to end the reading */
} piece_handler;

/* Reads the files that have that use. Of several faults, the first in the files is named. */
orthic_status piece_stream_run(data_files *list, file_use use, const stream_options *options,
                               const piece_handler *handler, orthic_error *error);

/* Adds a piece's counts to its file's, and remarks on the file's first bad row. */
orthic_status piece_counts_note(data_files *list, data_file *file, const read_counts *counts,
                                const orthic_error *first_bad_row, orthic_error *error);
