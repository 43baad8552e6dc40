#include "train/batches.h"

#include "base/random.h"
#include "ops/head_loss.h"
#include "train/events.h"

static int64_t largest_offset(const corpus *data, int64_t length) {
    return min_i64(length - 1, data->train_count - 1 - length);
}

int64_t sequences_per_pass(const corpus *data, int64_t length) {
    return (data->train_count - 1 - largest_offset(data, length)) / length;
}

int64_t steps_per_pass(const corpus *data, const run_settings *s) {
    return ceil_div(sequences_per_pass(data, s->sequence_length), s->batch_size);
}

int64_t sequence_start(const corpus *data, int64_t length, uint64_t seed, int64_t index) {
    const int64_t count = sequences_per_pass(data, length);
    const uint64_t key = random_key(seed, RANDOM_DATA_ORDER, (uint64_t)(index / count));
    const uint64_t offset = random_bits(key, 0) % (uint64_t)(largest_offset(data, length) + 1);
    return (int64_t)offset + random_shuffle(random_bits(key, 1), count, index % count) * length;
}

/* Row `row` predicts the `count` tokens after `start`, and ignores its other places. */
static orthic_status fill_row(const corpus *data, int64_t vocab_size, int64_t start, int64_t count,
                              const token_batch *batch, int64_t row, orthic_error *error) {
    int32_t *inputs = batch->inputs + row * batch->length,
            *targets = batch->targets + row * batch->length;
    for (int64_t i = count; i < batch->length; i++)
        inputs[i] = 0, targets[i] = IGNORED_TARGET;
    TRY(corpus_read(data, start, count, vocab_size, inputs, error));
    return corpus_read(data, start + 1, count, vocab_size, targets, error);
}

orthic_status batch_fill(const corpus *data, int64_t vocab_size, uint64_t seed, int64_t first,
                         const token_batch *batch, orthic_error *error) {
    for (int64_t row = 0; row < batch->sequences; row++)
        TRY(fill_row(data, vocab_size, sequence_start(data, batch->length, seed, first + row),
                     batch->length, batch, row, error));
    return ORTHIC_OK;
}

orthic_status evaluate(const evaluation *job, double *loss, int64_t *tokens, orthic_error *error) {
    token_batch batch = job->room;
    const int64_t targets = min_i64(job->end - job->first - 1, job->max_tokens);
    const int64_t windows = ceil_div(targets, batch.length);
    const int64_t taken =
        job->sample_tokens ? min_i64(windows, ceil_div(job->sample_tokens, batch.length)) : windows;
    double sum = 0;
    *tokens = 0;
    for (int64_t done = 0; done < taken; done += batch.sequences) {
        TRY(check_stop(job->callbacks, error));
        batch.sequences = min_i64(job->room.sequences, taken - done);
        for (int64_t row = 0; row < batch.sequences; row++) {
            const int64_t window =
                (int64_t)((double)(done + row) * ((double)windows / (double)taken));
            const int64_t count = min_i64(batch.length, targets - window * batch.length);
            TRY(fill_row(job->data, job->vocab_size, job->first + window * batch.length, count,
                         &batch, row, error));
            *tokens += count;
        }
        sum += transformer_loss(job->net, job->weights, &batch);
    }
    *loss = sum / (double)*tokens;
    return ORTHIC_OK;
}
