/* orthic._core: the library's functions on tensor views, without the GIL. _core.pyi has their
 * types. */
#include "host.h"
#include "methods.h"

static void destroy_context(PyObject *capsule) {
    orthic_context_destroy(PyCapsule_GetPointer(capsule, CONTEXT_NAME));
}

static PyObject *create_context(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context_options options = orthic_context_defaults();
    orthic_context *context;
    orthic_error error;
    if (!PyArg_ParseTuple(arguments, "i", &options.threads))
        return NULL;
    if (orthic_context_create(&options, &context, &error) != ORTHIC_OK)
        return raise_error(&error);
    PyObject *capsule = PyCapsule_New(context, CONTEXT_NAME, destroy_context);
    if (!capsule)
        orthic_context_destroy(context);
    return capsule;
}

static PyObject *shapes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    owned_parameter owned = {0};
    const orthic_parameter *p = &owned.parameter;
    orthic_error error;
    PyObject *result = NULL;
    if (PyArg_ParseTuple(arguments, "O&", to_parameter, &owned))
        result = orthic_parameter_shapes(&owned.parameter, &error) != ORTHIC_OK
                     ? raise_error(&error)
                     : Py_BuildValue("(NNNLN)", shape_of(&p->variance), shape_of(&p->q),
                                     shape_of(&p->direction), (long long)p->selected_count,
                                     PyBool_FromLong(p->axis == ORTHIC_AXIS_ROWS));
    PyMem_Free(owned.split_sizes);
    return result;
}

enum { WHOLE_STEP = -1, GRADIENT_NORM = -2 }; /* in place of a phase */

/* `known_norm` is None or a float. */
static PyObject *update_all(orthic_context *context, int phase, PyObject *list,
                            PyObject *known_norm, owned_parameter *owned,
                            orthic_parameter *parameters) {
    const Py_ssize_t count = PyTuple_Size(list);
    for (Py_ssize_t i = 0; i < count; i++) {
        owned[i].previous = i > 0 ? &owned[i - 1] : NULL;
        if (!to_parameter(PyTuple_GetItem(list, i), &owned[i]))
            return NULL;
        parameters[i] = owned[i].parameter;
    }
    orthic_error error;
    const bool has_norm = known_norm != Py_None;
    double norm = has_norm ? PyFloat_AsDouble(known_norm) : 0;
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status =
        has_norm ? orthic_optimizer_step_with_norm(context, parameters, count, 0, norm, &error)
        : phase == WHOLE_STEP ? orthic_optimizer_step(context, parameters, count, 0, &norm, &error)
        : phase == GRADIENT_NORM
            ? orthic_gradient_norm(context, parameters, count, &norm, &error)
            : orthic_optimizer_phase(context, (orthic_phase)phase, parameters, count, 1, &error);
    PyEval_RestoreThread(thread);
    return status == ORTHIC_OK ? PyFloat_FromDouble(norm) : raise_error(&error);
}

static PyObject *update(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    PyObject *list, *known_norm = Py_None;
    int phase;
    if (!PyArg_ParseTuple(arguments, "O&iO!|O", to_context, &context, &phase, &PyTuple_Type, &list,
                          &known_norm))
        return NULL;
    const size_t count = (size_t)PyTuple_Size(list);
    owned_parameter *owned = PyMem_Calloc(count, sizeof *owned);
    orthic_parameter *parameters = PyMem_Calloc(count, sizeof *parameters);
    PyObject *result = owned && parameters
                           ? update_all(context, phase, list, known_norm, owned, parameters)
                           : PyErr_NoMemory();
    for (size_t i = 0; owned && i < count; i++)
        PyMem_Free(owned[i].split_sizes);
    PyMem_Free(owned);
    PyMem_Free(parameters);
    return result;
}

static PyObject *newton_schulz(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor x, out;
    owned_iteration iteration;
    orthic_error error;
    int is_normalized = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&d|p", to_context, &context, to_tensor, &x, to_tensor,
                          &out, to_iteration, &iteration, &iteration.options.epsilon,
                          &is_normalized))
        return NULL;
    iteration.options.is_normalized = is_normalized;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status =
        orthic_newton_schulz(context, &x, &out, &iteration.options, &error);
    PyEval_RestoreThread(thread);
    return none_or_error(status, &error);
}

static PyObject *symmetric_product(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_context *context;
    orthic_tensor x, out;
    orthic_error error;
    double alpha = 0, beta = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&O&|dd", to_context, &context, to_tensor, &x, to_tensor,
                          &out, &alpha, &beta))
        return NULL;
    const bool is_gram = PyTuple_Size(arguments) == 3;
    PyThreadState *thread = PyEval_SaveThread();
    const orthic_status status =
        is_gram ? orthic_gram(context, &x, &out, &error)
                : orthic_symmetric_quadratic(context, alpha, &x, beta, &out, &error);
    PyEval_RestoreThread(thread);
    return none_or_error(status, &error);
}

static PyObject *multiplier(PyObject *Py_UNUSED(module), PyObject *arguments) {
    orthic_schedule s = orthic_schedule_defaults(ORTHIC_CONSTANT_WITH_WARMUP);
    orthic_error error;
    int kind, decay_type;
    long long step;
    double value;
    if (!PyArg_ParseTuple(arguments, "(iiddddddd)L", &kind, &decay_type, &s.t_warmup, &s.t_max,
                          &s.t_scale, &s.t_cooldown, &s.alpha_i, &s.alpha_f, &s.alpha_f_decay,
                          &step))
        return NULL;
    s.kind = (orthic_schedule_kind)kind, s.decay_type = (orthic_decay_type)decay_type;
    return orthic_schedule_multiplier(&s, step, &value, &error) == ORTHIC_OK
               ? PyFloat_FromDouble(value)
               : raise_error(&error);
}

#define METHOD(name) {#name, name, METH_VARARGS, NULL}
#define FAST_METHOD(name) {#name, (PyCFunction)(void (*)(void))(name), METH_FASTCALL, NULL}
static PyMethodDef methods[] = {METHOD(create_context),
                                METHOD(shapes),
                                METHOD(update),
                                METHOD(newton_schulz),
                                METHOD(symmetric_product),
                                METHOD(multiplier),
                                METHOD(segment_product),
                                METHOD(pack_segments),
                                METHOD(set_scratch_source),
                                METHOD(use_gpu),
                                METHOD(float8_cast),
                                METHOD(float8_product),
                                METHOD(mxfp8_product),
                                METHOD(norm),
                                FAST_METHOD(try_norm),
                                FAST_METHOD(try_norm_backward),
                                METHOD(set_tensor_maker),
                                METHOD(set_host),
                                METHOD(is_watched),
                                METHOD(norm_backward),
                                METHOD(set_tensor_readers),
                                {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "orthic._core",
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__core(void); // NOLINT(misc-use-internal-linkage): Python looks for it
PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
