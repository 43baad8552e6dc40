/* The module's functions, by their files. _core.pyi has their types. All release the GIL while the
 * library computes, unless that takes only a moment. */
#pragma once

#include "tensors.h"

typedef PyObject *method(PyObject *module, PyObject *arguments);
typedef PyObject *fast_method(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

method norm, norm_backward;
fast_method try_norm, try_norm_backward;
method segment_product, pack_segments;
method set_scratch_source, use_gpu;
method float8_cast, float8_product, mxfp8_product;
