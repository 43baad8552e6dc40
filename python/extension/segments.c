#include "convert.h"
#include "methods.h"

PyObject *segment_product(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor a, b, bias, c;
    orthic_segment_options options = orthic_segment_defaults();
    orthic_error error;
    const char *bytes;
    Py_ssize_t size;
    int strategy, writes_b;
    if (!PyArg_ParseTuple(arguments, "O&ipy#O&O&O&O&", to_context, &context, &strategy, &writes_b,
                          &bytes, &size, to_tensor, &a, to_tensor, &b, to_tensor, &bias, to_tensor,
                          &c))
        return NULL;
    options.strategy = (orthic_segment_strategy)strategy;
    int64_t *lengths = PyMem_Malloc((size_t)size + 1); /* aligned, as the bytes need not be */
    if (!lengths)
        return PyErr_NoMemory();
    memcpy(lengths, bytes, (size_t)size);
    const int64_t count = size / (int64_t)sizeof *lengths;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status =
        writes_b
            ? orthic_segment_matmul_backward(context, lengths, count, &a, NULL, &c, NULL, &b, NULL,
                                             &options, &error)
            : orthic_segment_matmul(context, lengths, count, &a, &b, &bias, &c, &options, &error);
    PyEval_RestoreThread(thread);
    PyMem_Free(lengths);
    return none_or_error(status, &error);
}
