#include "calls.h"

#include "cli/control_characters.h"

/* Python prints notices and exceptions as they are, so this masks what could steer a terminal. */
static PyObject *printable_string(const char *text) {
    const size_t size = strlen(text) + 1;
    char *copy = PyMem_Malloc(size);
    if (!copy)
        return PyErr_NoMemory();
    mask_control_characters(memcpy(copy, text, size));
    PyObject *string = PyUnicode_FromString(copy);
    PyMem_Free(copy);
    return string;
}

/* False once an exception is set, since no Python may run then. */
static bool enter_python(library_call *call) {
    if (!call->has_raised)
        PyEval_RestoreThread(call->thread);
    return !call->has_raised;
}

static bool leave_python(library_call *call, PyObject *result) {
    Py_XDECREF(result);
    call->has_raised = PyErr_Occurred() != NULL;
    call->thread = PyEval_SaveThread();
    return !call->has_raised;
}

static void on_event(const orthic_event *e, void *user) {
    library_call *call = user;
    if (enter_python(call))
        leave_python(call, PyObject_CallFunction(call->on_event, "iNLLddddL", (int)e->kind,
                                                 printable_string(e->message ? e->message : ""),
                                                 (long long)e->step, (long long)e->total_steps,
                                                 e->loss, e->grad_norm, e->lr, e->tokens_per_second,
                                                 (long long)e->memory_bytes));
}

static bool should_stop(void *user) {
    library_call *call = user;
    if (!enter_python(call))
        return true;
    PyErr_CheckSignals();
    return !leave_python(call, NULL);
}

bool call_on_text(const char *text, size_t bytes, void *user) {
    library_call *call = user;
    return enter_python(call) &&
           leave_python(call, PyObject_CallFunction(call->on_text, "s#", text, (Py_ssize_t)bytes));
}

bool call_on_answer(const orthic_answer *answer, void *user) {
    library_call *call = user;
    return enter_python(call) &&
           leave_python(call, PyObject_CallFunction(call->on_answer, "s#", answer->text,
                                                    (Py_ssize_t)answer->bytes));
}

void call_begin(library_call *call) {
    call->callbacks = orthic_callbacks_defaults();
    call->callbacks.on_event = on_event, call->callbacks.should_stop = should_stop;
    call->callbacks.user = call;
    call->thread = PyEval_SaveThread();
}

static PyObject *exception_for(orthic_status status) {
    switch (status) {
    case ORTHIC_NO_MEMORY: return PyExc_MemoryError;
    case ORTHIC_NOT_FINITE: return PyExc_FloatingPointError;
    case ORTHIC_IO: return PyExc_OSError;
    case ORTHIC_INVALID:
    case ORTHIC_BAD_DATA: return PyExc_ValueError;
    default: return PyExc_RuntimeError;
    }
}

/* Passes the library's message about an interruption, such as that the run is saved, on as a
 * notice. */
static void report_before_raising(const library_call *call) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(PyObject_CallFunction(call->on_event, "iN", (int)ORTHIC_EVENT_NOTICE,
                                     printable_string(call->error.message)));
    PyErr_Restore(type, value, traceback);
}

bool call_end(library_call *call, orthic_status status) {
    PyEval_RestoreThread(call->thread);
    if (call->has_raised && status != ORTHIC_OK)
        report_before_raising(call);
    if (call->has_raised || status == ORTHIC_OK)
        return !call->has_raised;
    PyObject *message = printable_string(call->error.message);
    if (message)
        PyErr_SetObject(exception_for(status), message);
    Py_XDECREF(message);
    return false;
}
