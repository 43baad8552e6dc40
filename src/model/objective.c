#include "model/objective.h"

#include "model/layers/layers.h"
#include "ops/head/sliced_loss.h"

static head_loss_problem problem_of(const transformer_output *output, const int32_t *targets) {
    const matrix logits = by_rows(output->logits, output->head.weight->rows);
    linear_problem head = linear_problem_of(output->head, output->rows, output->hidden, logits,
                                            output->head_precision);
    head.packing_room = output->packing_room;
    return (head_loss_problem){.head = head, .chunk_rows = output->logit_rows, .targets = targets};
}

double cross_entropy_loss(const transformer_output *output, const int32_t *targets) {
    const head_loss_problem problem = problem_of(output, targets);
    return (output->is_sliced ? sliced_loss : head_loss)(output->context, &problem);
}

double cross_entropy_gradients(const transformer_output *output, const int32_t *targets,
                               float weight, bool accumulate) {
    head_loss_problem problem = problem_of(output, targets);
    problem.gradient_weight = weight, problem.dx = output->d_hidden;
    problem.dweight = grad_of(output->head.weight), problem.accumulate = accumulate;
    return (output->is_sliced ? sliced_loss : head_loss)(output->context, &problem);
}
