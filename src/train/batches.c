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

int64_t turns_for(const rank_group *ranks, int64_t total, int64_t most) {
    return ceil_div(ceil_div(total, ranks->count), most);
}

rank_part turn_of(const rank_group *ranks, int64_t total, int64_t most, int64_t turn) {
    const rank_part own = part_of(total, ranks->rank, ranks->count);
    const int64_t done = (turn - turns_for(ranks, total, most) + ceil_div(own.count, most)) * most;
    return (rank_part){own.first + done, done < 0 ? 0 : min_i64(most, own.count - done)};
}

typedef struct {
    int64_t targets, windows, taken;
} window_counts;

static orthic_status fill_windows(const evaluation *job, window_counts all, rank_part part,
                                  double *tokens, orthic_error *error) {
    const int64_t length = job->room.length;
    TRY(check_stop(job->callbacks, error));
    for (int64_t row = 0; row < part.count; row++) {
        const int64_t window =
            (int64_t)((double)(part.first + row) * ((double)all.windows / (double)all.taken));
        const int64_t count = min_i64(length, all.targets - window * length);
        TRY(fill_row(job->data, job->vocab_size, job->first + window * length, count, &job->room,
                     row, error));
        *tokens += (double)count;
    }
    return ORTHIC_OK;
}

orthic_status evaluate(const evaluation *job, double *loss, int64_t *tokens, orthic_error *error) {
    token_batch batch = job->room;
    window_counts all = {min_i64(job->end - job->first - 1, job->max_tokens)};
    all.taken = all.windows = ceil_div(all.targets, batch.length);
    if (job->sample_tokens)
        all.taken = min_i64(all.windows, ceil_div(job->sample_tokens, batch.length));
    double sums[2] = {0}; /* of the losses, and of the tokens */
    for (int64_t turn = 0; turn < turns_for(job->ranks, all.taken, job->room.sequences); turn++) {
        const rank_part part = turn_of(job->ranks, all.taken, job->room.sequences, turn);
        TRY(ranks_agree(job->ranks, fill_windows(job, all, part, &sums[1], error), error));
        batch.sequences = part.count;
        if (part.count > 0)
            sums[0] += transformer_loss(job->net, job->weights, &batch);
    }
    ranks_add_up(job->ranks, sums, COUNT_OF(sums));
    *loss = sums[0] / sums[1], *tokens = (int64_t)sums[1];
    return ORTHIC_OK;
}
