/* This thread's context, and whether anything watches PyTorch's operations. The norms ask for both
 * from C, since each call of a Python function would cost them up to a microsecond. */
#pragma once

#include "convert.h"

/* _core.set_host(per_thread, context, threads, forward_ad, watchers). `per_thread` has the
 * attributes `context` and `threads`, which context() renews if threads() differs. Each of the
 * `watchers` returns whether something follows PyTorch's operations. */
PyObject *set_host(PyObject *module, PyObject *arguments);

/* _core.is_watched(): by one of those, or by forward-mode AD. None of them sees into C. */
PyObject *is_watched(PyObject *module, PyObject *arguments);

/* This thread's context. NULL if the call is watched, or if an exception is set. */
orthic_context *unwatched_context(void);
