#include "host.h"

enum { PER_THREAD, RENEW_CONTEXT, THREADS, FORWARD_AD, WATCHERS, GIVEN };
enum { CONTEXT_ATTRIBUTE, THREADS_ATTRIBUTE, LEVEL_ATTRIBUTE, ATTRIBUTES };

/* Set when the package is imported, and used only with the GIL. */
static PyObject *host[GIVEN], *names[ATTRIBUTES];

PyObject *set_host(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static const char *const texts[ATTRIBUTES] = {"context", "threads", "_current_level"};
    PyObject *given[GIVEN];
    if (!PyArg_ParseTuple(arguments, "OOOOO!", &given[PER_THREAD], &given[RENEW_CONTEXT],
                          &given[THREADS], &given[FORWARD_AD], &PyTuple_Type, &given[WATCHERS]))
        return NULL;
    for (int i = 0; i < ATTRIBUTES; i++)
        if (!names[i] && !(names[i] = PyUnicode_InternFromString(texts[i])))
            return NULL;
    for (int i = 0; i < GIVEN; i++)
        keep(&host[i], given[i]);
    return Py_BuildValue("");
}

/* Steals the reference, and returns -1 if it is NULL. */
static long number_of(PyObject *object) {
    const long number = object ? PyLong_AsLong(object) : -1;
    Py_DecRef(object);
    return number;
}

/* Also true with an exception, and before set_host. */
static bool finds_watcher(void) {
    if (!host[WATCHERS])
        return true;
    for (Py_ssize_t i = 0; i < PyTuple_Size(host[WATCHERS]); i++)
        if (number_of(PyObject_CallNoArgs(PyTuple_GetItem(host[WATCHERS], i))) != 0)
            return true;
    return number_of(PyObject_GetAttr(host[FORWARD_AD], names[LEVEL_ATTRIBUTE])) >= 0 ||
           PyErr_Occurred();
}

PyObject *is_watched(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    const bool found = finds_watcher();
    return PyErr_Occurred() ? NULL : PyBool_FromLong(found);
}

orthic_context *unwatched_context(void) {
    const long threads = finds_watcher() ? -1 : number_of(PyObject_CallNoArgs(host[THREADS]));
    if (threads < 0)
        return NULL;
    const long own = number_of(PyObject_GetAttr(host[PER_THREAD], names[THREADS_ATTRIBUTE]));
    if (own < 0)
        return NULL;
    PyObject *capsule = own == threads
                            ? PyObject_GetAttr(host[PER_THREAD], names[CONTEXT_ATTRIBUTE])
                            : PyObject_CallNoArgs(host[RENEW_CONTEXT]);
    orthic_context *context = capsule ? PyCapsule_GetPointer(capsule, CONTEXT_NAME) : NULL;
    Py_DecRef(capsule); /* `per_thread` holds it too */
    return context;
}
