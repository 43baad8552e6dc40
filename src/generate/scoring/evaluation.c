#include "generate/scoring/evaluation.h"

#include "model/objective.h"
#include "report/events.h"

typedef struct {
    int64_t targets, windows, taken;
} window_counts;

/* Sums over the tokens that this rank predicts. */
enum { SUM_OF_LOSSES, SUM_OF_TOKENS, SUM_OF_BYTES, SUMS };

static void add_batch(const evaluation *job, const token_batch *batch, double sums[SUMS]) {
    for (int64_t i = 0; job->token_bytes && i < batch_output_rows(batch); i++)
        sums[SUM_OF_BYTES] += batch->targets[i] < 0 ? 0 : job->token_bytes[batch->targets[i]];
    const transformer_output output = transformer_forward_no_grad(job->net, batch);
    sums[SUM_OF_LOSSES] += cross_entropy_loss(&output, batch->targets);
}

static orthic_status fill_windows(const evaluation *job, window_counts all, rank_part part,
                                  double *tokens, orthic_error *error) {
    const int64_t length = batch_length(&job->room, 0);
    TRY(check_stop(job->callbacks, error));
    for (int64_t row = 0; row < part.count; row++) {
        const int64_t window =
            (int64_t)((double)(part.first + row) * ((double)all.windows / (double)all.taken));
        const int64_t count = min_i64(length, all.targets - window * length);
        TRY(batch_fill_window(job->data, job->vocab_size, job->first + window * length, count,
                              &job->room, row, error));
        *tokens += (double)count;
    }
    return ORTHIC_OK;
}

static orthic_status sum_windows(const evaluation *job, double sums[SUMS], orthic_error *error) {
    token_batch batch = job->room;
    const int64_t length = batch_length(&batch, 0);
    window_counts all = {.targets = min_i64(job->end - job->first - 1, job->max_tokens)};
    all.taken = all.windows = ceil_div(all.targets, length);
    if (job->sample_tokens)
        all.taken = min_i64(all.windows, ceil_div(job->sample_tokens, length));
    for (int64_t micro_batch = 0;
         micro_batch < micro_batch_count(job->ranks, all.taken, job->room.sequences);
         micro_batch++) {
        const rank_part part =
            micro_batch_at(job->ranks, all.taken, job->room.sequences, micro_batch);
        TRY(ranks_agree(job->ranks, fill_windows(job, all, part, &sums[SUM_OF_TOKENS], error),
                        error));
        batch.sequences = part.count;
        if (part.count > 0)
            add_batch(job, &batch, sums);
    }
    return ORTHIC_OK;
}

/* How many conversations the limits on tokens allow; at least one. */
static int64_t conversations_taken(const evaluation *job) {
    const int64_t most =
        job->sample_tokens ? min_i64(job->sample_tokens, job->max_tokens) : job->max_tokens;
    int64_t taken = 0;
    for (int64_t tokens = 0; taken < conversation_count(job->conversations) && tokens < most;)
        tokens += conversation_at(job->conversations, taken++).length;
    return taken;
}

static orthic_status sum_conversations(const evaluation *job, double sums[SUMS],
                                       orthic_error *error) {
    conversation_packer *packer = job->packer;
    const int64_t taken = conversations_taken(job), most = packer->limits.conversations;
    for (int64_t i = 0; i < micro_batch_count(job->ranks, taken, most); i++) {
        const rank_part part = micro_batch_at(job->ranks, taken, most, i);
        TRY(ranks_agree(job->ranks, check_stop(job->callbacks, error), error));
        packer_clear(packer);
        for (int64_t j = part.first; j < part.first + part.count; j++) {
            const conversation c = conversation_at(job->conversations, j);
            packer_add(packer, c);
            sums[SUM_OF_TOKENS] += (double)c.loss_count;
        }
        while (packer_has_more(packer))
            add_batch(job, packer_next(packer), sums);
    }
    return ORTHIC_OK;
}

orthic_status evaluate(const evaluation *job, double *loss, int64_t *tokens, orthic_error *error) {
    double sums[SUMS] = {0};
    TRY(job->conversations ? sum_conversations(job, sums, error) : sum_windows(job, sums, error));
    ranks_all_reduce(job->ranks, sums, COUNT_OF(sums));
    *loss = sums[SUM_OF_LOSSES] / sums[SUM_OF_TOKENS], *tokens = (int64_t)sums[SUM_OF_TOKENS];
    if (job->token_bytes)
        *job->bytes = (int64_t)sums[SUM_OF_BYTES];
    return ORTHIC_OK;
}
