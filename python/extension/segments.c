#include "convert.h"
#include "methods.h"

#define PACKED_NAME "orthic.packed_segments"

static void destroy_packed(PyObject *capsule) {
    orthic_packed_segments_destroy(PyCapsule_GetPointer(capsule, PACKED_NAME));
}

PyObject *pack_segments(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor b;
    orthic_segment_options options = orthic_segment_defaults();
    orthic_packed_segments *packed;
    orthic_error error;
    int allow_16_bit;
    if (!PyArg_ParseTuple(arguments, "O&pO&", to_context, &context, &allow_16_bit, to_tensor, &b))
        return NULL;
    options.allow_16_bit = allow_16_bit;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status =
        orthic_packed_segments_create(context, &b, &options, &packed, &error);
    PyEval_RestoreThread(thread);
    if (status != ORTHIC_OK)
        return raise_error(&error);
    PyObject *capsule = PyCapsule_New(packed, PACKED_NAME, destroy_packed);
    if (!capsule)
        orthic_packed_segments_destroy(packed);
    return capsule;
}

PyObject *segment_product(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor a, b, bias, c;
    orthic_segment_options options = orthic_segment_defaults();
    orthic_error error;
    const char *bytes;
    Py_ssize_t size;
    int strategy, allow_16_bit, writes_b;
    PyObject *given_b;
    if (!PyArg_ParseTuple(arguments, "O&ippy#O&OO&O&", to_context, &context, &strategy,
                          &allow_16_bit, &writes_b, &bytes, &size, to_tensor, &a, &given_b,
                          to_tensor, &bias, to_tensor, &c))
        return NULL;
    const orthic_packed_segments *packed =
        PyCapsule_IsValid(given_b, PACKED_NAME) ? PyCapsule_GetPointer(given_b, PACKED_NAME) : NULL;
    if (!packed && !to_tensor(given_b, &b))
        return NULL;
    options.strategy = (orthic_segment_strategy)strategy, options.allow_16_bit = allow_16_bit;
    int64_t *lengths = PyMem_Malloc((size_t)size + 1); /* aligned, as the bytes need not be */
    if (!lengths)
        return PyErr_NoMemory();
    memcpy(lengths, bytes, (size_t)size);
    const int64_t count = size / (int64_t)sizeof *lengths;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status =
        packed ? orthic_segment_matmul_packed(context, lengths, count, &a, packed, &bias, &c,
                                              &options, &error)
        : writes_b
            ? orthic_segment_matmul_backward(context, lengths, count, &a, NULL, &c, NULL, &b, NULL,
                                             &options, &error)
            : orthic_segment_matmul(context, lengths, count, &a, &b, &bias, &c, &options, &error);
    PyEval_RestoreThread(thread);
    PyMem_Free(lengths);
    return none_or_error(status, &error);
}
