/* One call into liborthic-train: it runs without the GIL, and takes that back for each callback. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "orthic/generate.h"

/* An exception in a callback, or from a signal's handler, stops the call and is raised at its end.
 */
typedef struct {
    PyObject *on_event, *on_text, *on_answer; /* borrowed; those that the call has */
    orthic_callbacks callbacks;
    orthic_error error;
    PyThreadState *thread;
    bool has_raised;
} library_call;

/* Releases the GIL, and fills in `callbacks`. */
void call_begin(library_call *call);
/* Takes the GIL back. Returns false with an exception set. */
bool call_end(library_call *call, orthic_status status);

/* With the call as `user`. */
orthic_text_function call_on_text;
orthic_answer_function call_on_answer;
