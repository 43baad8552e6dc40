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

int to_iteration(PyObject *tuple, void *target) {
    owned_iteration *owned = target;
    orthic_newton_schulz_options *o = &owned->options;
    int table, allows_bfloat16;
    PyObject *steps;
    *o = orthic_newton_schulz_defaults();
    if (!PyArg_Parse(tuple, "(iO!dp)", &table, &PyTuple_Type, &steps, &o->least_norm,
                     &allows_bfloat16))
        return 0;
    o->table = (orthic_coefficient_table)table, o->allows_bfloat16 = allows_bfloat16;
    o->coefficients = (const double (*)[3])owned->coefficients;
    o->steps = (int32_t)PyTuple_Size(steps); /* the library refuses more than MOST_STEPS */
    for (int i = 0; i < o->steps && i < MOST_STEPS; i++) {
        double *abc = owned->coefficients[i];
        if (!PyArg_Parse(PyTuple_GetItem(steps, i), "(ddd)", abc, abc + 1, abc + 2))
            return 0;
    }
    return 1;
}

static int to_options(PyObject *tuple, void *target) {
    owned_parameter *owned = target;
    owned->source = tuple;
    if (owned->previous && owned->previous->source == tuple) {
        owned->parameter.options = owned->previous->parameter.options;
        return 1;
    }
    orthic_optimizer_options *o = &owned->options;
    int algorithm, adjust_lr, nesterov, cautious, flatten;
    long long multiple, heads;
    PyObject *sizes;
    *o = orthic_optimizer_defaults(ORTHIC_ADAMW);
    if (!PyArg_Parse(tuple, "(iiO&ddddddddLpppLOd)", &algorithm, &adjust_lr, to_iteration,
                     &owned->iteration, &o->lr, &o->weight_decay, &o->epsilon, &o->mu, &o->beta1,
                     &o->beta2, &o->muon_beta2, &o->fraction, &multiple, &nesterov, &cautious,
                     &flatten, &heads, &sizes, &o->dampening))
        return 0;
    o->algorithm = (orthic_algorithm)algorithm, o->adjust_lr = (orthic_adjust_lr)adjust_lr;
    o->rank_multiple_of = multiple, o->num_heads = heads;
    o->nesterov = nesterov, o->cautious_wd = cautious, o->flatten = flatten;
    o->newton_schulz = &owned->iteration.options;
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
    return tensor->rank ? tuple_of(tensor->shape, tensor->rank) : Py_BuildValue("");
}

PyObject *raise_error(const orthic_error *error) {
    if (PyErr_Occurred()) /* a callback raised it, and it says more */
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
