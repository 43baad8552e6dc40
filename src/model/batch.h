/* A batch: sequences of any lengths, packed one after another with a row for each token. */
#pragma once

#include "base/memory.h"

/* It has at least one token, but a sequence may have none. If model_keeps_rows_apart, it has
 * neither prefixes nor output_rows. */
typedef struct {
    int64_t sequences;
    int64_t *cu_seqlens; /* [sequences + 1], from 0: the first row of each, and the end */
    int32_t *inputs;     /* [rows]: below the vocabulary's size */
    int32_t *positions;  /* [rows]: below the config's sequence_length */
    int32_t *targets;    /* for the objective, at each output row: a token, or -1 to ignore it */
    /* NULL, or [sequences]: -1, or an earlier sequence that this one continues. Several may share
     * one, which has no prefix itself. */
    int64_t *prefixes;
    /* NULL if every row is an output row. Otherwise those that are, at least one, in rising order.
     * Nothing is computed that only the others would need. */
    int32_t *output_rows;
    int64_t output_count;
    /* Successive micro-batches may have the same prefix as their first sequence, without output
     * rows. The first of them runs its forward pass, and the last its backward pass. */
    bool inherits_prefix; /* from the batch before */
    bool hands_on_prefix; /* to the next */
} token_batch;

static inline int64_t batch_rows(const token_batch *batch) {
    return batch->cu_seqlens[batch->sequences];
}

static inline int64_t batch_output_rows(const token_batch *batch) {
    return batch->output_rows ? batch->output_count : batch_rows(batch);
}

static inline int64_t batch_length(const token_batch *batch, int64_t sequence) {
    return batch->cu_seqlens[sequence + 1] - batch->cu_seqlens[sequence];
}

/* The first row that the forward pass computes. */
static inline int64_t batch_first_new_row(const token_batch *batch) {
    return batch->inherits_prefix ? batch_length(batch, 0) : 0;
}

/* Room for sequences of one length, with their boundaries and positions if the arena has a base. */
static inline token_batch batch_lay_out(arena *memory, int64_t sequences, int64_t length) {
    const int64_t rows = size_mul(sequences, length);
    token_batch batch = {.sequences = sequences};
    batch.cu_seqlens = arena_take(memory, sequences + 1, sizeof *batch.cu_seqlens);
    batch.inputs = arena_take(memory, rows, sizeof *batch.inputs);
    batch.positions = arena_take(memory, rows, sizeof *batch.positions);
    batch.targets = arena_take(memory, rows, sizeof *batch.targets);
    for (int64_t i = 0; batch.cu_seqlens && i <= sequences; i++)
        batch.cu_seqlens[i] = i * length;
    for (int64_t row = 0; batch.positions && row < rows; row++)
        batch.positions[row] = (int32_t)(row % length);
    return batch;
}

/* How many of their first `most` tokens two sequences have in common. */
static inline int64_t common_tokens(const int32_t *a, const int32_t *b, int64_t most) {
    int64_t count = 0;
    while (count < most && a[count] == b[count])
        count++;
    return count;
}
