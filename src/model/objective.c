#include "model/objective.h"

#include "model/layers/layers.h"
#include "ops/head_loss.h"

static head_loss_problem problem_of(const transformer_output *output, const int32_t *targets) {
    const matrix logits = by_rows(output->logits, output->head.weight->rows);
    return (head_loss_problem){.head = linear_problem_of(output->head, output->rows, output->hidden,
                                                         logits, output->head_precision),
                               .chunk_rows = output->logit_rows,
                               .targets = targets};
}

double cross_entropy_loss(const transformer_output *output, const int32_t *targets) {
    const head_loss_problem problem = problem_of(output, targets);
    return head_loss(output->context, &problem);
}

double cross_entropy_gradients(const transformer_output *output, const int32_t *targets,
                               float weight, bool accumulate) {
    head_loss_problem problem = problem_of(output, targets);
    problem.gradient_weight = weight, problem.dx = output->d_hidden;
    problem.dweight = grad_of(output->head.weight), problem.accumulate = accumulate;
    return head_loss(output->context, &problem);
}
