#include "ops/head/head_loss.h"

#include <string.h>

#include "threads/parallel.h"

/* Each chunk streams the head's weights three times, so it should have hundreds of rows. */
enum { CHUNK_FLOATS = 32 << 20, CHUNK_MIN_ROWS = 128, CHUNK_MAX_ROWS = 512 };

int64_t head_loss_chunk_rows(int64_t rows, int64_t vocabulary) {
    return min_i64(rows,
                   min_i64(CHUNK_MAX_ROWS, max_i64(CHUNK_MIN_ROWS, CHUNK_FLOATS / vocabulary)));
}

typedef struct {
    const kernel_table *kernels;
    const head_loss_problem *problem;
    const int32_t *targets;
} chunk_job;

static double loss_span(void *argument, int64_t first, int64_t end) {
    const chunk_job *job = argument;
    const int64_t vocabulary = job->problem->head.outputs;
    double sum = 0;
    for (int64_t row = first; row < end; row++) {
        float *logits = matrix_element(&job->problem->head.y, row, 0);
        if (job->targets[row] == IGNORED_TARGET)
            memset(logits, 0, (size_t)vocabulary * sizeof(float));
        else
            sum += job->kernels->cross_entropy(logits, vocabulary, job->targets[row],
                                               job->problem->gradient_weight);
    }
    return sum;
}

double head_loss(orthic_context *context, const head_loss_problem *problem) {
    const linear_problem *head = &problem->head;
    double sum = 0;
    for (int64_t row = 0; row < head->rows;) {
        linear_problem chunk = *head;
        chunk.rows = even_piece(head->rows - row, problem->chunk_rows);
        chunk.x = submatrix(head->x, row, 0);
        linear_forward(context, &chunk, overwrite());
        float *dx = problem->gradient_weight != 0 ? problem->dx + row * head->inputs : NULL;
        chunk_job job = {
            .kernels = kernels_of(context), .problem = problem, .targets = problem->targets + row};
        sum += parallel_sum(context, chunk.rows, head->outputs, loss_span, &job);
        if (dx)
            linear_backward(context, &chunk,
                            &(linear_gradients){.dy = head->y,
                                                .dx = by_rows(dx, head->inputs),
                                                .dx_epilogue = overwrite(),
                                                .dweight = problem->dweight,
                                                .accumulate = problem->accumulate || row > 0});
        row += chunk.rows;
    }
    return sum;
}
