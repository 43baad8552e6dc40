/* From Python's tuples to the library's structs. Each function suits the "O&" of PyArg_ParseTuple:
 * it returns 1, or sets an exception and returns 0. */
#pragma once

#include "tensors.h"

#include "orthic/orthic.h"

#define CONTEXT_NAME "orthic.context"

int to_context(PyObject *capsule, void *context);

enum { MOST_STEPS = 100 };
typedef struct {
    orthic_newton_schulz_options options;
    double coefficients[MOST_STEPS][3];
} owned_iteration;

/* From an Iteration. */
int to_iteration(PyObject *tuple, void *target);

/* A parameter with all that it points to, apart from tensors' memory. Free `split_sizes` with
 * PyMem_Free. */
typedef struct owned_parameter {
    orthic_parameter parameter;
    /* NULL, or one whose options this shares if both come from the same `source`. */
    const struct owned_parameter *previous;
    PyObject *source;
    orthic_optimizer_options options;
    owned_iteration iteration;
    int64_t *split_sizes;
} owned_parameter;

/* From what _core_engine.py builds, into an owned_parameter of zeros but for `previous`. */
int to_parameter(PyObject *tuple, void *target);

/* Sets the exception that suits the status, and returns NULL. */
PyObject *raise_error(const orthic_error *error);
PyObject *none_or_error(orthic_status status, const orthic_error *error);

/* None for an empty view. */
PyObject *shape_of(const orthic_tensor *tensor);
