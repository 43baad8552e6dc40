/* The module's functions, by their files. _core.pyi has their types. All release the GIL while the
 * library computes. */
#pragma once

#include "tensors.h"

typedef PyObject *method(PyObject *module, PyObject *arguments);

method norm, try_norm, norm_backward;
method segment_product;
method set_scratch_source, use_gpu;
method float8_cast, float8_product, mxfp8_product;
