#include "convert.h"
#include "methods.h"

PyObject *use_gpu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_error error;
    PyObject *handle;
    int index, dtype = -1;
    if (!PyArg_ParseTuple(arguments, "O&iO|i", to_context, &context, &index, &handle, &dtype))
        return NULL;
    void *stream = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    orthic_status status = orthic_cuda_set_stream(context, index, stream, &error);
    if (status == ORTHIC_OK && dtype >= 0)
        status = orthic_cuda_check(context, index, (orthic_dtype)dtype, &error);
    PyEval_RestoreThread(thread);
    return none_or_error(status, &error);
}
