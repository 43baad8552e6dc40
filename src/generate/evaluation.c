#include "generate/evaluation.h"

#include "model/objective.h"
#include "report/events.h"

typedef struct {
    int64_t targets, windows, taken;
} window_counts;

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

orthic_status evaluate(const evaluation *job, double *loss, int64_t *tokens, orthic_error *error) {
    token_batch batch = job->room;
    const int64_t length = batch_length(&batch, 0);
    window_counts all = {min_i64(job->end - job->first - 1, job->max_tokens)};
    all.taken = all.windows = ceil_div(all.targets, length);
    if (job->sample_tokens)
        all.taken = min_i64(all.windows, ceil_div(job->sample_tokens, length));
    double sums[2] = {0}; /* of the losses, and of the tokens */
    for (int64_t micro_batch = 0;
         micro_batch < micro_batch_count(job->ranks, all.taken, job->room.sequences);
         micro_batch++) {
        const rank_part part =
            micro_batch_at(job->ranks, all.taken, job->room.sequences, micro_batch);
        TRY(ranks_agree(job->ranks, fill_windows(job, all, part, &sums[1], error), error));
        batch.sequences = part.count;
        if (part.count == 0)
            continue;
        const transformer_output output = transformer_forward_no_grad(job->net, &batch);
        sums[0] += cross_entropy_loss(&output, batch.targets);
    }
    ranks_all_reduce(job->ranks, sums, COUNT_OF(sums));
    *loss = sums[0] / sums[1], *tokens = (int64_t)sums[1];
    return ORTHIC_OK;
}
