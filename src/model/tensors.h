/* The parameter table as files name it and the optimizer updates it. */
#pragma once

#include "model/parameters.h"

/* A view of one module's rows in a parameter. */
typedef struct {
    char name[64];
    int64_t rows, cols;
    tensor_role role;
    module_kind module;
    const model_parameter *parameter;
    int64_t start;  /* its first element in the parameter */
    int64_t offset; /* if trainable: in the table's `weights` and `grads` */
} model_tensor;

/* For indices below table->tensor_count. */
model_tensor model_tensor_at(const parameter_table *table, int64_t index);

static inline float *tensor_values(const model_tensor *t) {
    return values_of(t->parameter) + t->start;
}
