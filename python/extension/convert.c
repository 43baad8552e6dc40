#include "convert.h"

int to_context(PyObject *capsule, void *context) {
    return (*(orthic_context **)context = PyCapsule_GetPointer(capsule, CONTEXT_NAME)) != NULL;
}

static int to_split_sizes(PyObject *sizes, owned_parameter *owned) {
    if (sizes == Py_None)
        return 1;
    const Py_ssize_t count = PyTuple_Size(sizes);
    if (count < 0)
        return 0;
    owned->split_sizes = PyMem_Malloc(((size_t)count + 1) * sizeof(int64_t));
    if (!owned->split_sizes)
        return PyErr_NoMemory() != NULL;
    owned->options.split_sizes = owned->split_sizes, owned->options.split_count = count;
    return to_integers(sizes, count, owned->split_sizes);
}

static int to_options(PyObject *tuple, void *target) {
    owned_parameter *owned = target;
    orthic_optimizer_options *o = &owned->options;
    int algorithm, adjust_lr, table, nesterov, cautious, flatten;
    long long multiple, heads;
    PyObject *sizes;
    *o = orthic_optimizer_defaults(ORTHIC_ADAMW);
    if (!PyArg_Parse(tuple, "(iiiddddddddLpppLO)", &algorithm, &adjust_lr, &table, &o->lr,
                     &o->weight_decay, &o->epsilon, &o->mu, &o->beta1, &o->beta2, &o->muon_beta2,
                     &o->fraction, &multiple, &nesterov, &cautious, &flatten, &heads, &sizes))
        return 0;
    o->algorithm = (orthic_algorithm)algorithm, o->adjust_lr = (orthic_adjust_lr)adjust_lr;
    o->rank_multiple_of = multiple, o->num_heads = heads;
    o->nesterov = nesterov, o->cautious_wd = cautious, o->flatten = flatten;
    owned->newton_schulz = orthic_newton_schulz_defaults();
    owned->newton_schulz.table = (orthic_coefficient_table)table;
    o->newton_schulz = &owned->newton_schulz;
    return to_split_sizes(sizes, owned);
}

int to_parameter(PyObject *tuple, void *target) {
    owned_parameter *owned = target;
    orthic_parameter *p = &owned->parameter;
    unsigned long long seed;
    long long step, whole_rows, whole_cols, selected_count;
    int axis;
    PyObject *selected;
    *p = orthic_parameter_defaults(&owned->options);
    if (!PyArg_Parse(tuple, "(O&(LLLi)KLO&O&O&O&O&O&O&O&O)", to_options, owned, &whole_rows,
                     &whole_cols, &selected_count, &axis, &seed, &step, to_tensor, &p->weight,
                     to_tensor, &p->grad, to_tensor, &p->momentum, to_tensor, &p->variance,
                     to_tensor, &p->q, to_tensor, &p->direction, to_tensor, &p->factor, to_tensor,
                     &p->factor_norms, &selected))
        return 0;
    p->whole_rows = whole_rows, p->whole_cols = whole_cols, p->selected_count = selected_count;
    p->axis = (orthic_axis)axis;
    p->seed = seed, p->step = step, p->selected = PyLong_AsVoidPtr(selected);
    return !PyErr_Occurred();
}

PyObject *shape_of(const orthic_tensor *tensor) {
    if (tensor->rank == 0)
        return Py_BuildValue("");
    PyObject *shape = PyTuple_New(tensor->rank);
    for (int axis = 0; shape && axis < tensor->rank; axis++) {
        PyObject *size = PyLong_FromLongLong(tensor->shape[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) != 0) {
            Py_DecRef(shape);
            return NULL;
        }
    }
    return shape;
}

PyObject *raise_error(const orthic_error *error) {
    if (PyErr_Occurred()) /* in a callback, which knows more */
        return NULL;
    PyErr_SetString(error->status == ORTHIC_NO_MEMORY    ? PyExc_MemoryError
                    : error->status == ORTHIC_NOT_FINITE ? PyExc_FloatingPointError
                    : error->status == ORTHIC_DEVICE     ? PyExc_RuntimeError
                                                         : PyExc_ValueError,
                    error->message);
    return NULL;
}

PyObject *none_or_error(orthic_status status, const orthic_error *error) {
    return status == ORTHIC_OK ? Py_BuildValue("") : raise_error(error);
}
