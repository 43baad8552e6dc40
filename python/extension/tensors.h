/* From PyTorch's tensors to views, without linking PyTorch. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "orthic/base.h"

static inline void keep(PyObject **place, PyObject *object) {
    Py_IncRef(object);
    Py_DecRef(*place);
    *place = object;
}

/* _core.set_tensor_readers(describe, exchange, plain_types, *methods). `describe` turns any tensor
 * into the tuple below, or says what is wrong with it. `exchange` is None or the capsule of
 * DLPack's C exchange API, through which tensors of the `plain_types` are read faster. The
 * `methods` are a tensor's is_neg and untyped_storage, and a storage's nbytes and data_ptr. */
PyObject *set_tensor_readers(PyObject *module, PyObject *arguments);

/* For "O&". Takes None, a tensor, or (address, dtype, shape, strides) and any GPU's index. */
int to_tensor(PyObject *object, void *tensor);

/* The quick way alone, for None or a tensor. Where it does not apply, it sets no exception. */
bool borrow_tensor(PyObject *object, orthic_tensor *view);

/* _core.set_tensor_maker(make, dtypes). make(shape, strides, dtype) returns an empty tensor, and
 * `dtypes` has PyTorch's in the order of orthic_dtype. */
PyObject *set_tensor_maker(PyObject *module, PyObject *arguments);

/* A dense tensor of that shape and dtype, and its view. Only where borrow_tensor works. */
PyObject *new_tensor_like(const orthic_tensor *like, orthic_tensor *view);

PyObject *tuple_of(const int64_t *values, Py_ssize_t count);
int to_integers(PyObject *tuple, Py_ssize_t count, int64_t *values);
