/* From PyTorch's tensors to views, without linking PyTorch. */
#pragma once

#include <Python.h>

#include "orthic/base.h"

/* _core.set_tensor_readers(describe, exchange, plain_types). `describe` turns any tensor into the
 * tuple below, or says what is wrong with it. `exchange` is None or the capsule of DLPack's C
 * exchange API, through which tensors of the `plain_types` are read ten times as fast. */
PyObject *set_tensor_readers(PyObject *module, PyObject *arguments);

/* For "O&". Takes None, a tensor, or (address, dtype, shape, strides). */
int to_tensor(PyObject *object, void *tensor);

int to_integers(PyObject *tuple, Py_ssize_t count, int64_t *values);
