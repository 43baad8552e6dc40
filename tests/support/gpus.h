/* Tensors on a GPU: the stand-in's, or with ORTHIC_TEST_GPU set, a real one. */
#pragma once

#include "cuda/gemm.h"
#include "cuda/stand_in/controls.h"
#include "orthic/orthic.h"
#include "support/tensors.h"

/* With the counts of calls at zero. On a real GPU it skips the test. */
stand_in_controls *the_stand_in(void);

/* A copy with the same strides, which lasts until release_copies. */
orthic_tensor on_gpu(orthic_context *on, int device, const orthic_tensor *tensor);
void copy_back(orthic_context *on, const orthic_tensor *copy, const orthic_tensor *tensor);

/* Also releases the arrays, and fails if the stand-in has refused anything. */
void release_copies(orthic_context *on);
