/* Uses an optimizer and a schedule on your own arrays: Muon moves a matrix to a target.
 *
 *   cc fit.c $(pkg-config --cflags --libs orthic) -o fit
 */
#include <orthic/orthic.h>
#include <stdio.h>

enum { ROWS = 8, COLS = 32, COUNT = ROWS * COLS, STEPS = 200 };

static float weight[COUNT], grad[COUNT], momentum[COUNT];

/* The mean squared error; its gradient, up to a factor, goes to grad. */
static double error_and_gradient(void) {
    double sum = 0;
    for (int i = 0; i < COUNT; i++) {
        grad[i] = weight[i] - (float)(i * i % 11) / 11;
        sum += grad[i] * grad[i];
    }
    return sum / COUNT;
}

int main(void) {
    orthic_optimizer_options muon = orthic_optimizer_defaults(ORTHIC_MUON);
    orthic_parameter parameter = orthic_parameter_defaults(&muon);
    parameter.weight = orthic_matrix(weight, ROWS, COLS);
    parameter.grad = orthic_matrix(grad, ROWS, COLS);
    parameter.momentum = orthic_matrix(momentum, ROWS, COLS);
    orthic_schedule cosine = orthic_schedule_defaults(ORTHIC_COSINE_WITH_WARMUP);
    cosine.t_warmup = 10, cosine.t_max = STEPS;

    orthic_error error;
    orthic_context *context;
    orthic_status status = orthic_context_create(NULL, &context, &error);
    for (int step = 0; step <= STEPS && status == ORTHIC_OK; step++) {
        const double loss = error_and_gradient();
        if (step % 50 == 0)
            printf("step %d: error %.5f\n", step, loss);
        double multiplier = 0;
        status = orthic_schedule_multiplier(&cosine, step, &multiplier, &error);
        muon.lr = 0.3 * multiplier;
        if (status == ORTHIC_OK)
            status = orthic_optimizer_step(context, &parameter, 1, 0, NULL, &error);
    }
    if (status != ORTHIC_OK)
        fprintf(stderr, "%s\n", error.message);
    orthic_context_destroy(context);
    return status != ORTHIC_OK;
}
