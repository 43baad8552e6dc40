#include "convert.h"
#include "methods.h"

PyObject *float8_cast(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor x, scales, q;
    orthic_error error;
    int powers_of_two;
    if (!PyArg_ParseTuple(arguments, "O&pO&O&O&", to_context, &context, &powers_of_two, to_tensor,
                          &x, to_tensor, &scales, to_tensor, &q))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    orthic_status status =
        orthic_float8_scales(context, &x, q.dtype, powers_of_two, &scales, &error);
    if (status == ORTHIC_OK)
        status = orthic_float8_encode(context, &x, &scales, &q, &error);
    PyEval_RestoreThread(thread);
    return none_or_error(status, &error);
}

PyObject *float8_product(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor a, a_scales, b, b_scales, c;
    orthic_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&O&O&", to_context, &context, to_tensor, &a, to_tensor,
                          &a_scales, to_tensor, &b, to_tensor, &b_scales, to_tensor, &c))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status =
        orthic_float8_matmul(context, &a, &a_scales, &b, &b_scales, &c, &error);
    PyEval_RestoreThread(thread);
    return none_or_error(status, &error);
}

PyObject *mxfp8_product(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor a, b, c;
    orthic_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", to_context, &context, to_tensor, &a, to_tensor, &b,
                          to_tensor, &c))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status = orthic_mxfp8_matmul(context, &a, &b, &c, &error);
    PyEval_RestoreThread(thread);
    return none_or_error(status, &error);
}
