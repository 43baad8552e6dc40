#include "tensors.h"

#include "base/tensor.h"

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

enum { IS_NEG, STORAGE, BYTES, ADDRESS, METHOD_COUNT };

/* Set when the package is imported, and used only with the GIL. */
static struct {
    PyObject *describe, *plain_types, *make, *dtypes, *methods[METHOD_COUNT];
    const dlpack_exchange *exchange;
} readers;

PyObject *set_tensor_readers(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static const char capsule_name[] = "dlpack_exchange_api";
    PyObject *describe, *capsule, *types, *methods[METHOD_COUNT];
    if (!PyArg_ParseTuple(arguments, "OOO!OOOO", &describe, &capsule, &PyTuple_Type, &types,
                          &methods[IS_NEG], &methods[STORAGE], &methods[BYTES], &methods[ADDRESS]))
        return NULL;
    for (int i = 0; i < METHOD_COUNT; i++)
        keep(&readers.methods[i], methods[i]);
    keep(&readers.describe, describe);
    keep(&readers.plain_types, types);
    const dlpack_exchange *exchange = PyCapsule_IsValid(capsule, capsule_name)
                                          ? PyCapsule_GetPointer(capsule, capsule_name)
                                          : NULL;
    const bool is_usable = exchange && exchange->major == DLPACK_MAJOR && exchange->borrow;
    readers.exchange = is_usable ? exchange : NULL;
    return PyBool_FromLong(is_usable);
}

static PyObject *call(PyObject *object, int method) {
    return object ? PyObject_CallFunctionObjArgs(readers.methods[method], object, NULL) : NULL;
}

static bool is_plain(PyObject *object) {
    for (Py_ssize_t i = 0; readers.exchange && i < PyTuple_Size(readers.plain_types); i++)
        if (PyTuple_GetItem(readers.plain_types, i) == (PyObject *)Py_TYPE(object))
            return true;
    return false;
}

/* Steals the reference. */
static bool is_false(PyObject *answer) {
    Py_DecRef(answer);
    return answer == Py_False;
}

static int dtype_of(const dlpack_tensor *tensor) {
    if (tensor->kind == DLPACK_BFLOAT)
        return ORTHIC_BFLOAT16;
    return tensor->kind != DLPACK_FLOAT ? -1
           : tensor->bits == 16         ? ORTHIC_FLOAT16
           : tensor->bits == 32         ? ORTHIC_FLOAT32
           : tensor->bits == 64         ? ORTHIC_FLOAT64
                                        : -1;
}

/* A storage can be freed or shrunk under its views. */
static bool lies_in_storage(PyObject *object, const orthic_tensor *view) {
    int64_t last = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] == 0)
            return true;
        last += (view->shape[axis] - 1) * view->strides[axis];
    }
    PyObject *storage = call(object, STORAGE), *bytes = call(storage, BYTES),
             *address = bytes ? call(storage, ADDRESS) : NULL;
    const bool lies_in =
        address && (uintptr_t)view->data + (uintptr_t)((last + 1) * dtype_bytes(view->dtype)) <=
                       (uintptr_t)PyLong_AsVoidPtr(address) + PyLong_AsSize_t(bytes);
    Py_DecRef(storage), Py_DecRef(bytes), Py_DecRef(address);
    return lies_in && !PyErr_Occurred();
}

static bool borrow_new_tensor(PyObject *object, orthic_tensor *view) {
    dlpack_tensor tensor;
    *view = (orthic_tensor){0};
    if (!is_plain(object) || readers.exchange->borrow(object, &tensor) != 0 ||
        tensor.device_type != DLPACK_CPU || tensor.rank > ORTHIC_MAX_RANK || dtype_of(&tensor) < 0)
        return false;
    view->data = tensor.data ? tensor.data + tensor.byte_offset : NULL;
    view->dtype = (orthic_dtype)dtype_of(&tensor), view->rank = tensor.rank;
    for (int axis = 0; axis < tensor.rank; axis++)
        view->shape[axis] = tensor.shape[axis], view->strides[axis] = tensor.strides[axis];
    return true;
}

/* DLPack cannot say that a view stands for the negative of its memory. */
bool borrow_tensor(PyObject *object, orthic_tensor *view) {
    if (borrow_new_tensor(object, view)
            ? is_false(call(object, IS_NEG)) && lies_in_storage(object, view)
            : object == Py_None)
        return true;
    PyErr_Clear();
    return false;
}

PyObject *set_tensor_maker(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *make, *dtypes;
    if (!PyArg_ParseTuple(arguments, "OO!", &make, &PyTuple_Type, &dtypes))
        return NULL;
    keep(&readers.make, make);
    keep(&readers.dtypes, dtypes);
    return Py_BuildValue("");
}

PyObject *new_tensor_like(const orthic_tensor *like, orthic_tensor *view) {
    const orthic_tensor dense = orthic_dense(NULL, like->dtype, like->rank, like->shape);
    PyObject *dtype = PyTuple_GetItem(readers.dtypes, like->dtype),
             *shape = dtype ? tuple_of(dense.shape, dense.rank) : NULL,
             *strides = shape ? tuple_of(dense.strides, dense.rank) : NULL,
             *made = strides
                         ? PyObject_CallFunctionObjArgs(readers.make, shape, strides, dtype, NULL)
                         : NULL;
    Py_DecRef(shape), Py_DecRef(strides);
    if (made && !borrow_new_tensor(made, view)) {
        Py_CLEAR(made);
        if (!PyErr_Occurred())
            PyErr_SetString(PyExc_RuntimeError, "PyTorch has made a tensor that is not plain");
    }
    return made;
}

PyObject *tuple_of(const int64_t *values, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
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
    int dtype, gpu = -1;
    if (!PyArg_ParseTuple(tuple, "OiO!O!|i", &address, &dtype, &PyTuple_Type, &shape, &PyTuple_Type,
                          &strides, &gpu))
        return 0;
    const Py_ssize_t rank = PyTuple_Size(shape);
    if (rank > ORTHIC_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "a tensor has %zd axes; up to %d are supported", rank,
                     ORTHIC_MAX_RANK);
        return 0;
    }
    if (gpu >= 0)
        view->device = ORTHIC_CUDA, view->device_index = gpu;
    view->data = PyLong_AsVoidPtr(address);
    view->dtype = (orthic_dtype)dtype, view->rank = (int32_t)rank;
    return !PyErr_Occurred() && to_integers(shape, rank, view->shape) &&
           to_integers(strides, rank, view->strides);
}

int to_tensor(PyObject *object, void *tensor) {
    orthic_tensor *view = tensor;
    if (borrow_tensor(object, view))
        return 1;
    if (PyTuple_Check(object) || !readers.describe)
        return read_tuple(object, view);
    PyObject *tuple = PyObject_CallFunctionObjArgs(readers.describe, object, NULL);
    const int is_read = tuple && read_tuple(tuple, view);
    Py_DecRef(tuple);
    return is_read;
}
