#include "base/tensor.h"
#include "host.h"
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

/* What the two quick calls start with. They take their arguments as an array, since parsing a tuple
 * would take as long as the norm of a row. */
typedef struct {
    orthic_context *context;
    bool centered;
    orthic_norm_options options;
    orthic_tensor x, weight, bias;
} quick_call;

enum { CENTERED, EPSILON, SHAPE, X, WEIGHT, BIAS, DY };
enum { MOST_UNDER_GIL = 8192 }; /* elements: about a microsecond, which no thread would gain from */

/* Sets no exception: the caller then takes the slow path, which names what is wrong. */
static bool read_quick_call(PyObject *const *arguments, quick_call *call) {
    call->options = orthic_norm_defaults();
    call->centered = arguments[CENTERED] == Py_True;
    call->options.epsilon = PyFloat_AsDouble(arguments[EPSILON]);
    call->context = PyErr_Occurred() ? NULL : unwatched_context();
    if (!call->context) {
        PyErr_Clear();
        return false;
    }
    if (!borrow_tensor(arguments[X], &call->x) ||
        !borrow_tensor(arguments[WEIGHT], &call->weight) ||
        !borrow_tensor(arguments[BIAS], &call->bias))
        return false;
    call->options.axis_count = trailing_axes(arguments[SHAPE], &call->x);
    call->options.axis = -call->options.axis_count;
    return call->options.axis_count > 0;
}

PyObject *try_norm(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    quick_call call;
    orthic_tensor y;
    orthic_error error;
    if (count != DY || !read_quick_call(arguments, &call))
        return Py_BuildValue("");
    PyObject *result = new_tensor_like(&call.x, &y);
    if (!result)
        return NULL;
    PyThreadState *thread = tensor_count(&y) > MOST_UNDER_GIL ? PyEval_SaveThread() : NULL;
    const orthic_status status = (call.centered ? orthic_layer_norm : orthic_rms_norm)(
        call.context, &call.x, &call.weight, &call.bias, &y, &call.options, &error);
    if (thread)
        PyEval_RestoreThread(thread);
    if (status == ORTHIC_OK)
        return result;
    Py_DecRef(result);
    return raise_error(&error);
}

PyObject *try_norm_backward(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                            Py_ssize_t count) {
    quick_call call;
    orthic_tensor dy, gradients[3] = {{0}};
    orthic_error error;
    if (count != DY + 1 || !read_quick_call(arguments, &call) || !borrow_tensor(arguments[DY], &dy))
        return Py_BuildValue("");
    const orthic_tensor *inputs[] = {&call.x, &call.weight, &call.bias};
    PyObject *results = PyTuple_New(3);
    for (int i = 0; results && i < 3; i++) {
        PyObject *made = arguments[X + i] == Py_None ? Py_BuildValue("")
                                                     : new_tensor_like(inputs[i], &gradients[i]);
        if (!made || PyTuple_SetItem(results, i, made) != 0)
            Py_CLEAR(results);
    }
    if (!results)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status =
        (call.centered ? orthic_layer_norm_backward : orthic_rms_norm_backward)(
            call.context, &call.x, &call.weight, &dy, &gradients[0], &gradients[1], &gradients[2],
            &call.options, &error);
    PyEval_RestoreThread(thread);
    if (status == ORTHIC_OK)
        return results;
    Py_DecRef(results);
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
