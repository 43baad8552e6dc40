#include "convert.h"
#include "methods.h"

static PyObject *scratch_source; /* set when the package is imported, and used only with the GIL */

PyObject *set_scratch_source(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function;
    if (!PyArg_ParseTuple(arguments, "O", &function))
        return NULL;
    Py_IncRef(function);
    Py_DecRef(scratch_source);
    scratch_source = function;
    return Py_BuildValue("");
}

/* An exception stays set, for raise_error to pass on. */
static void *allocate(void *Py_UNUSED(user), int32_t index, void *Py_UNUSED(stream),
                      int64_t bytes) {
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *address = PyObject_CallFunction(scratch_source, "iL", index, (long long)bytes);
    void *memory = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_DecRef(address);
    PyGILState_Release(state);
    return memory;
}

PyObject *use_gpu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static const orthic_cuda_allocator allocator = {.struct_size = sizeof allocator,
                                                    .allocate = allocate};
    orthic_context *context;
    orthic_error error;
    PyObject *handle;
    int index, dtype = -1;
    if (!PyArg_ParseTuple(arguments, "O&iO|i", to_context, &context, &index, &handle, &dtype))
        return NULL;
    void *stream = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred())
        return NULL;
    const bool has_source = scratch_source;
    PyThreadState *thread = PyEval_SaveThread();
    orthic_status status = orthic_cuda_set_stream(context, index, stream, &error);
    if (status == ORTHIC_OK && has_source)
        status = orthic_cuda_set_allocator(context, index, &allocator, &error);
    if (status == ORTHIC_OK && dtype >= 0)
        status = orthic_cuda_check(context, index, (orthic_dtype)dtype, &error);
    PyEval_RestoreThread(thread);
    return none_or_error(status, &error);
}
