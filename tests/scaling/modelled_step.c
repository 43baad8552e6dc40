#include "scaling/modelled_step.h"

#include <stdlib.h>

#include "matmul/matmul.h"
#include "model/objective.h"
#include "model/tensors.h"
#include "ops/attention/attention.h"
#include "orthic/optim.h"
#include "scaling/virtual_threads.h"

#include "model/config_check.h"
#include "support/arrays.h"

static step_cost *measured;
static step_part current_part;
static double part_start;

/* Books the time since the last call. Only the first thread calls it, between regions. */
static void enter_part(step_part part) {
    measured->parts[current_part].seconds += virtual_now() - part_start;
    current_part = part, part_start = virtual_now();
    current_counts = &measured->parts[part].counts;
}

/* An operation inside another one belongs to the outer. */
#define BOOK_TO(part, call)                                              \
    do {                                                                 \
        const bool is_outermost = measured && current_part == PART_ROWS; \
        if (is_outermost)                                                \
            enter_part(part);                                            \
        call;                                                            \
        if (is_outermost)                                                \
            enter_part(PART_ROWS);                                       \
    } while (0)

// NOLINTBEGIN(misc-use-internal-linkage,readability-redundant-parentheses): for the linker
__typeof__(matmul_all) __real_matmul_all, __wrap_matmul_all;
__typeof__(attention_forward) __real_attention_forward, __wrap_attention_forward;
__typeof__(attention_backward) __real_attention_backward, __wrap_attention_backward;

void __wrap_matmul_all(orthic_context *on, matmul_problem *problems, int64_t count) {
    BOOK_TO(PART_LINEAR, __real_matmul_all(on, problems, count));
}

void __wrap_attention_forward(orthic_context *on, const attention_problem *problem) {
    BOOK_TO(PART_ATTENTION, __real_attention_forward(on, problem));
}

void __wrap_attention_backward(orthic_context *on, const attention_problem *problem,
                               const attention_gradients *gradients) {
    BOOK_TO(PART_ATTENTION, __real_attention_backward(on, problem, gradients));
}
// NOLINTEND(misc-use-internal-linkage,readability-redundant-parentheses)

orthic_context *modelled_context(int threads, int threads_per_domain) {
    orthic_context *made = context_in_domains(threads, threads_per_domain);
    made->l2_bytes = 1 << 20;
    for (int i = 0; i < threads; i++)
        made->workers[i].l2_bytes = made->l2_bytes;
    return made;
}

/* `state` has twice the size of the weights. */
static orthic_parameter *list_parameters(const parameter_table *table, float *state) {
    static orthic_optimizer_options muon, adamw;
    muon = orthic_optimizer_defaults(ORTHIC_MUON), adamw = orthic_optimizer_defaults(ORTHIC_ADAMW);
    orthic_parameter *list = calloc((size_t)table->tensor_count, sizeof *list);
    assert_non_null(list);
    for (int64_t i = 0; i < table->tensor_count; i++) {
        const model_tensor t = model_tensor_at(table, i);
        orthic_parameter *p = &list[i];
        *p = orthic_parameter_defaults(t.role == ROLE_MATRIX ? &muon : &adamw);
        p->weight = orthic_matrix(table->weights + t.offset, t.rows, t.cols);
        p->grad = orthic_matrix(table->grads + t.offset, t.rows, t.cols);
        p->momentum = orthic_matrix(state + t.offset, t.rows, t.cols);
        if (t.role != ROLE_MATRIX)
            p->variance = orthic_matrix(state + table->trainable_size + t.offset, t.rows, t.cols);
    }
    return list;
}

/* Token i has a frequency of about 1 / i, as in text. */
static token_batch make_batch(const model_config *config, int64_t sequences) {
    arena size = {0};
    batch_lay_out(&size, sequences, config->sequence_length);
    const token_batch batch = batch_lay_out(&(arena){.base = guarded_bytes(size.used)}, sequences,
                                            config->sequence_length);
    for (int64_t row = 0; row < batch_rows(&batch); row++)
        batch.inputs[row] = batch.targets[row] =
            (int32_t)pow((double)config->vocab_size, fmod(0.618034 * (double)row, 1)) - 1;
    return batch;
}

static void run_step(orthic_context *on, transformer *net, const token_batch *batch,
                     orthic_parameter *parameters, int64_t count) {
    const transformer_output output = transformer_forward(net, batch);
    BOOK_TO(PART_HEAD, cross_entropy_gradients(&output, batch->targets, 1, false));
    transformer_backward(net, batch, &(backward_options){0});
    BOOK_TO(PART_OPTIMIZER,
            assert_ok(orthic_optimizer_step(on, parameters, count, 0, NULL, &error)));
}

step_cost modelled_step(orthic_context *on, const model_config *config, int64_t sequences) {
    parameter_table table = {0};
    assert_ok(model_config_check(config, &error));
    assert_ok(parameter_table_create(config, &table, &error));
    parameter_table_set_trainable(&table, NULL, NULL);
    arena size = {0};
    parameter_table_lay_out(&table, &size);
    arena memory = {.base = memory_allocate(2 * size.used)};
    assert_non_null(memory.base);
    parameter_table_lay_out(&table, &memory);
    float *state = arena_floats(&memory, 2, table.trainable_size);
    orthic_parameter *parameters = list_parameters(&table, state);
    const token_batch batch = make_batch(config, sequences);
    const transformer_request request = {
        .config = config, .use = USE_TRAINING, .sequences = sequences, .rows = batch_rows(&batch)};
    transformer *net;
    assert_ok(transformer_create(on, &request, &table, &net, &error));

    static step_cost cost;
    cost = (step_cost){0};
    measured = &cost, current_part = PART_ROWS, part_start = virtual_now();
    enter_part(PART_ROWS);
    run_step(on, net, &batch, parameters, table.tensor_count);
    enter_part(PART_ROWS);
    measured = NULL, current_counts = NULL;
    for (const part_cost *part = cost.parts; part < cost.parts + PARTS; part++) {
        cost.whole.seconds += part->seconds;
        cost.whole.counts.multiply_adds += part->counts.multiply_adds;
        cost.whole.counts.packed_bytes += part->counts.packed_bytes;
    }

    transformer_destroy(net);
    free(parameters);
    free(memory.base);
    parameter_table_destroy(&table);
    release_arrays();
    return cost;
}
