#include "base/tensor.h"
#include "convert.h"
#include "methods.h"

PyObject *norm(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor x, weight, bias, y, residual, sum, mean, deviation;
    orthic_norm_options options = orthic_norm_defaults();
    orthic_error error;
    int centered;
    if (!PyArg_ParseTuple(arguments, "O&pdiiO&O&O&O&|O&O&O&O&", to_context, &context, &centered,
                          &options.epsilon, &options.axis, &options.axis_count, to_tensor, &x,
                          to_tensor, &weight, to_tensor, &bias, to_tensor, &y, to_tensor, &residual,
                          to_tensor, &sum, to_tensor, &mean, to_tensor, &deviation))
        return NULL;
    if (PyTuple_Size(arguments) == 13)
        options.residual = &residual, options.sum = &sum, options.mean = &mean,
        options.deviation = &deviation;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status = (centered ? orthic_layer_norm : orthic_rms_norm)(
        context, &x, &weight, &bias, &y, &options, &error);
    PyEval_RestoreThread(thread);
    return none_or_error(status, &error);
}

/* How many axes `shape` has if it is a tuple that x ends with, and otherwise 0. */
static int32_t trailing_axes(PyObject *shape, const orthic_tensor *x) {
    int64_t sizes[ORTHIC_MAX_RANK];
    const Py_ssize_t count = PyTuple_Check(shape) ? PyTuple_Size(shape) : 0;
    const bool fits = count <= x->rank && to_integers(shape, count, sizes) &&
                      memcmp(sizes, x->shape + x->rank - count, (size_t)count * sizeof *sizes) == 0;
    PyErr_Clear();
    return fits ? (int32_t)count : 0;
}

PyObject *try_norm(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    PyObject *allocate, *shape, *given[3];
    orthic_tensor views[3], y;
    orthic_norm_options options = orthic_norm_defaults();
    orthic_error error;
    int centered, records_gradients;
    if (!PyArg_ParseTuple(arguments, "O&OppdOOOO", to_context, &context, &allocate,
                          &records_gradients, &centered, &options.epsilon, &shape, &given[0],
                          &given[1], &given[2]))
        return NULL;
    for (int i = 0; i < 3; i++)
        if ((records_gradients && !needs_no_gradient(given[i])) ||
            !borrow_tensor(given[i], &views[i]))
            return Py_BuildValue("");
    options.axis_count = trailing_axes(shape, &views[0]), options.axis = -options.axis_count;
    if (options.axis_count == 0 || !tensor_is_dense(&views[0]))
        return Py_BuildValue("");
    PyObject *result = PyObject_CallFunctionObjArgs(allocate, given[0], NULL);
    if (!result || !borrow_new_tensor(result, &y)) {
        Py_DecRef(result);
        return PyErr_Occurred() ? NULL : Py_BuildValue("");
    }
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status = (centered ? orthic_layer_norm : orthic_rms_norm)(
        context, &views[0], &views[1], &views[2], &y, &options, &error);
    PyEval_RestoreThread(thread);
    if (status == ORTHIC_OK)
        return result;
    Py_DecRef(result);
    return raise_error(&error);
}

PyObject *norm_backward(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor x, weight, dy, dsum, dx, dweight, dbias;
    orthic_norm_options options = orthic_norm_defaults();
    orthic_error error;
    int centered;
    if (!PyArg_ParseTuple(arguments, "O&pdiiO&O&O&O&O&O&O&", to_context, &context, &centered,
                          &options.epsilon, &options.axis, &options.axis_count, to_tensor, &x,
                          to_tensor, &weight, to_tensor, &dy, to_tensor, &dsum, to_tensor, &dx,
                          to_tensor, &dweight, to_tensor, &dbias))
        return NULL;
    options.dsum = &dsum;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status = (centered ? orthic_layer_norm_backward : orthic_rms_norm_backward)(
        context, &x, &weight, &dy, &dx, &dweight, &dbias, &options, &error);
    PyEval_RestoreThread(thread);
    return none_or_error(status, &error);
}
