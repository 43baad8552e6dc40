#include "ops/linear.h"

void linear_forward(orthic_context *context, linear_problem problem, float *y,
                    epilogue y_epilogue) {
    y_epilogue.bias = problem.bias;
    matmul(context, (matmul_problem){
                        .m = problem.rows,
                        .n = problem.outputs,
                        .k = problem.inputs,
                        .a = by_rows(problem.x, problem.inputs),
                        .b = transposed(by_rows(problem.weight, problem.inputs)),
                        .c = y,
                        .c_stride = problem.outputs,
                        .epilogue = y_epilogue,
                    });
}

void linear_backward(orthic_context *context, linear_problem problem, const float *dy,
                     float *dweight, bool accumulate, float *dx, epilogue dx_epilogue) {
    const matmul_problem of_weight = {
        .m = problem.outputs,
        .n = problem.inputs,
        .k = problem.rows,
        .a = transposed(by_rows(dy, problem.outputs)),
        .b = by_rows(problem.x, problem.inputs),
        .c = dweight,
        .c_stride = problem.inputs,
        .epilogue = accumulate ? add_to(dweight, problem.inputs) : overwrite(),
    };
    const matmul_problem of_input = {
        .m = problem.rows,
        .n = problem.inputs,
        .k = problem.outputs,
        .a = by_rows(dy, problem.outputs),
        .b = by_rows(problem.weight, problem.inputs),
        .c = dx,
        .c_stride = problem.inputs,
        .epilogue = dx_epilogue,
    };
    bool weight_first = problem.outputs <= 4 * problem.rows; /* else its many rows divide best */
    matmul_problem both[] = {weight_first ? of_weight : of_input,
                             weight_first ? of_input : of_weight};
    matmul_all(context, both, COUNT_OF(both));
}
