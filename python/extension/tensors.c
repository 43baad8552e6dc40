#include "tensors.h"

/* The parts of DLPack 1's binary interface that are used here. */
enum { DLPACK_MAJOR = 1, DLPACK_CPU = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4 };

typedef struct {
    char *data;
    int32_t device_type, device_index, rank;
    uint8_t kind, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct {
    uint32_t major, minor;
    const void *unused[4];
    int (*borrow)(void *object, dlpack_tensor *tensor); /* may be NULL */
} dlpack_exchange;

/* Set when the package is imported, and used only with the GIL. */
static struct {
    PyObject *describe, *plain_types, *is_neg;
    const dlpack_exchange *exchange;
} readers;

static void keep(PyObject **place, PyObject *object) {
    Py_IncRef(object);
    Py_DecRef(*place);
    *place = object;
}

PyObject *set_tensor_readers(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static const char capsule_name[] = "dlpack_exchange_api";
    PyObject *describe, *capsule, *types;
    if (!PyArg_ParseTuple(arguments, "OOO!", &describe, &capsule, &PyTuple_Type, &types))
        return NULL;
    readers.is_neg = readers.is_neg ? readers.is_neg : PyUnicode_InternFromString("is_neg");
    if (!readers.is_neg)
        return NULL;
    keep(&readers.describe, describe);
    keep(&readers.plain_types, types);
    const dlpack_exchange *exchange = PyCapsule_IsValid(capsule, capsule_name)
                                          ? PyCapsule_GetPointer(capsule, capsule_name)
                                          : NULL;
    const bool is_usable = exchange && exchange->major == DLPACK_MAJOR && exchange->borrow;
    readers.exchange = is_usable ? exchange : NULL;
    return PyBool_FromLong(is_usable);
}

static bool is_plain(PyObject *object) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(readers.plain_types); i++)
        if (PyTuple_GetItem(readers.plain_types, i) == (PyObject *)Py_TYPE(object)) {
            /* DLPack cannot say that a view stands for the negative of its memory. */
            PyObject *is_neg = PyObject_CallMethodObjArgs(object, readers.is_neg, NULL);
            Py_DecRef(is_neg);
            return is_neg == Py_False;
        }
    return false;
}

static int dtype_of(const dlpack_tensor *tensor) {
    if (tensor->kind == DLPACK_BFLOAT)
        return ORTHIC_BFLOAT16;
    return tensor->kind != DLPACK_FLOAT ? -1
           : tensor->bits == 16         ? ORTHIC_FLOAT16
           : tensor->bits == 32         ? ORTHIC_FLOAT32
                                        : -1;
}

static bool borrow(PyObject *object, orthic_tensor *view) {
    dlpack_tensor tensor;
    if (!readers.exchange || !is_plain(object) || readers.exchange->borrow(object, &tensor) != 0 ||
        tensor.device_type != DLPACK_CPU || tensor.rank > ORTHIC_MAX_RANK || dtype_of(&tensor) < 0)
        return false;
    view->data = tensor.data ? tensor.data + tensor.byte_offset : NULL;
    view->dtype = (orthic_dtype)dtype_of(&tensor), view->rank = tensor.rank;
    for (int axis = 0; axis < tensor.rank; axis++)
        view->shape[axis] = tensor.shape[axis], view->strides[axis] = tensor.strides[axis];
    return true;
}

int to_integers(PyObject *tuple, Py_ssize_t count, int64_t *values) {
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        values[i] = item ? PyLong_AsLongLong(item) : -1;
        if (values[i] == -1 && PyErr_Occurred())
            return 0;
    }
    return 1;
}

static int read_tuple(PyObject *tuple, orthic_tensor *view) {
    PyObject *address, *shape, *strides;
    int dtype;
    if (!PyArg_Parse(tuple, "(OiO!O!)", &address, &dtype, &PyTuple_Type, &shape, &PyTuple_Type,
                     &strides))
        return 0;
    const Py_ssize_t rank = PyTuple_Size(shape);
    if (rank > ORTHIC_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "a tensor has %zd axes; up to %d are supported", rank,
                     ORTHIC_MAX_RANK);
        return 0;
    }
    view->data = PyLong_AsVoidPtr(address);
    view->dtype = (orthic_dtype)dtype, view->rank = (int32_t)rank;
    return !PyErr_Occurred() && to_integers(shape, rank, view->shape) &&
           to_integers(strides, rank, view->strides);
}

int to_tensor(PyObject *object, void *tensor) {
    orthic_tensor *view = tensor;
    *view = (orthic_tensor){0};
    if (object == Py_None || borrow(object, view))
        return 1;
    PyErr_Clear();
    if (PyTuple_Check(object) || !readers.describe)
        return read_tuple(object, view);
    PyObject *tuple = PyObject_CallFunctionObjArgs(readers.describe, object, NULL);
    const int is_read = tuple && read_tuple(tuple, view);
    Py_DecRef(tuple);
    return is_read;
}
