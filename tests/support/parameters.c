#include "support/parameters.h"

#include <math.h>

void add_state(orthic_parameter *p) {
    assert_ok(orthic_parameter_shapes(p, &error));
    orthic_tensor *tensors[] = {&p->momentum, &p->variance, &p->q, &p->direction, &p->factor};
    for (int i = 0; i < COUNT_OF(tensors); i++)
        if (!tensor_is_absent(tensors[i]))
            tensors[i]->data = filled_floats(tensor_count(tensors[i]), i < 2 ? 0 : NAN);
    if (!tensor_is_absent(&p->q))
        assert_ok(orthic_fill_normal(context, &p->q, 1, &error));
    p->selected =
        guarded_bytes(p->direction.shape[0] * p->selected_count * (int64_t)sizeof(int32_t));
}

orthic_parameter random_parameter(const orthic_optimizer_options *options, int64_t rows,
                                  int64_t cols) {
    orthic_parameter p = orthic_parameter_defaults(options);
    p.weight = orthic_matrix(random_floats(rows * cols), rows, cols);
    p.grad = orthic_matrix(random_floats(rows * cols), rows, cols);
    add_state(&p);
    return p;
}

float *values_of(const orthic_tensor *tensor) {
    float *values = filled_floats(tensor_count(tensor), NAN);
    tensor_load(tensor, 0, tensor_count(tensor), values);
    return values;
}

orthic_parameter copied_parameter(const orthic_parameter *p) {
    orthic_parameter copy = *p;
    orthic_tensor *tensors[] = {&copy.weight, &copy.momentum, &copy.variance, &copy.q};
    for (int i = 0; i < COUNT_OF(tensors); i++)
        if (!tensor_is_absent(tensors[i]))
            *tensors[i] = orthic_dense(values_of(tensors[i]), ORTHIC_FLOAT32, tensors[i]->rank,
                                       tensors[i]->shape);
    return copy;
}

double distance(const float *a, const float *b, int64_t count) {
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += pow((double)a[i] - (b ? b[i] : 0), 2);
    return sqrt(squares);
}
