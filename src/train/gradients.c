#include "train/gradients.h"

#include <string.h>

#include "model/objective.h"
#include "model/operations.h"

typedef struct {
    trainer *t;
    conversation_draw draw;
    int64_t sequences;
    double tokens, rows, loss_tokens; /* of the whole batch */
    backward_options backward;
    double loss;
    operation_counts operations;
} step;

static step begin_step(trainer *t) {
    const run_settings *settings = &t->state.settings;
    step s = {.t = t, .sequences = settings->batch_size};
    if (!t->state.has_conversations) {
        s.tokens = s.rows = s.loss_tokens = (double)(s.sequences * t->model.config.sequence_length);
        return s;
    }
    s.draw = draw_conversations(&t->conversations.train, settings, t->state.step);
    s.sequences = s.draw.count;
    for (int64_t i = 0; i < s.sequences; i++) {
        const conversation c = drawn_conversation(&s.draw, i);
        s.tokens += (double)c.length, s.loss_tokens += (double)c.loss_count;
        s.rows += (double)conversation_rows(&c);
    }
    return s;
}

static orthic_status load_part(const step *s, rank_part part, token_batch *windows,
                               orthic_error *error) {
    trainer *t = s->t;
    const run_settings *settings = &t->state.settings;
    TRY(check_stop(&t->callbacks, error));
    if (!t->state.has_conversations) {
        windows->sequences = part.count;
        return batch_fill(&t->data, settings->vocab_size, (uint64_t)settings->seed,
                          t->state.step * settings->batch_size + part.first, windows, error);
    }
    packer_clear(&t->packer);
    for (int64_t i = 0; i < part.count; i++)
        packer_add(&t->packer, drawn_conversation(&s->draw, part.first + i));
    return ORTHIC_OK;
}

static void run_pass(step *s, const token_batch *batch, bool is_last) {
    trainer *t = s->t;
    const double weight = 1 / s->loss_tokens;
    if (is_last) {
        sync_begin(&t->sync);
        s->backward.gradient_ready_hook = sync_gradients_ready, s->backward.user = &t->sync;
    }
    const transformer_output output = transformer_forward(t->net, batch);
    s->loss += weight * cross_entropy_gradients(&output, batch->targets, (float)weight,
                                                s->backward.accumulate);
    transformer_backward(t->net, batch, &s->backward);
    s->backward.accumulate = true;
    if (t->state.has_conversations || t->model.config.lora.rank > 0)
        operations_add(&t->model.config, &t->parameters, batch, true, &s->operations);
}

/* Ranks may need different numbers of passes, so only a run of one rank checks for a stop between
 * them. */
static orthic_status run_conversations(step *s, bool is_last, orthic_error *error) {
    conversation_packer *packer = &s->t->packer;
    while (packer_has_more(packer)) {
        if (packer->packed > 0 && s->t->ranks.count == 1)
            TRY(check_stop(&s->t->callbacks, error));
        const token_batch *batch = packer_next(packer);
        run_pass(s, batch, is_last && !packer_has_more(packer));
    }
    return ORTHIC_OK;
}

orthic_status accumulate_gradients(trainer *t, step_result *result, orthic_error *error) {
    step s = begin_step(t);
    const int64_t most = trainer_micro_batch_size(t),
                  micro_batches = micro_batch_count(&t->ranks, s.sequences, most);
    token_batch windows = t->batch;
    const model_config *c = &t->model.config;
    /* A balance loss that is pooled over the layers counts once; otherwise each layer adds its own.
     */
    s.backward.balance_weight =
        (float)(1 / s.rows / (c->family->pools_balance ? (double)c->n_layer : 1)) *
        (float)t->state.settings.balance_loss_weight;
    transformer_clear_expert_report(t->net);
    for (int64_t i = 0; i < micro_batches; i++) {
        const rank_part part = micro_batch_at(&t->ranks, s.sequences, most, i);
        TRY(ranks_agree(&t->ranks, load_part(&s, part, &windows, error), error));
        if (t->state.has_conversations)
            TRY(run_conversations(&s, i + 1 == micro_batches, error));
        else if (part.count > 0)
            run_pass(&s, &windows, i + 1 == micro_batches);
    }
    if (!s.backward.accumulate) { /* the batch has fewer conversations than there are ranks */
        memset(t->parameters.grads, 0, (size_t)t->parameters.trainable_size * sizeof(float));
        sync_begin(&t->sync);
    }
    if (t->ranks.count > 1) /* sync_finish sends the sparse tables, as dense arrays */
        parameter_table_make_gradients_dense(&t->parameters);
    const double counted = operations_total(s.operations);
    *result = (step_result){.loss = s.loss,
                            .tokens = s.tokens,
                            .flops = counted > 0 ? counted
                                                 : s.tokens / t->ranks.count *
                                                       model_flops_per_token(&t->model.config)};
    return ORTHIC_OK;
}
