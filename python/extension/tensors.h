/* From PyTorch's tensors to views, without linking PyTorch. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "orthic/base.h"

/* _core.set_tensor_readers(describe, exchange, plain_types). `describe` turns any tensor into the
 * tuple below, or says what is wrong with it. `exchange` is None or the capsule of DLPack's C
 * exchange API, through which tensors of the `plain_types` are read faster. */
PyObject *set_tensor_readers(PyObject *module, PyObject *arguments);

/* For "O&". Takes None, a tensor, or (address, dtype, shape, strides) and any GPU's index. */
int to_tensor(PyObject *object, void *tensor);

/* The quick way alone, for None or a tensor. Where it does not apply, it sets no exception. */
bool borrow_tensor(PyObject *object, orthic_tensor *view);

/* Quicker still, for a tensor that was just allocated. */
bool borrow_new_tensor(PyObject *object, orthic_tensor *view);

/* Whether it is None, or a plain tensor that does not require a gradient. */
bool needs_no_gradient(PyObject *object);

int to_integers(PyObject *tuple, Py_ssize_t count, int64_t *values);
