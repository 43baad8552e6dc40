/* All of liborthic. liborthic-train has its own headers: orthic/train.h and orthic/tokenizer.h. */
#ifndef ORTHIC_H
#define ORTHIC_H

#include "orthic/base.h"
#include "orthic/cuda.h"
#include "orthic/float8.h"
#include "orthic/norm.h"
#include "orthic/ops.h"
#include "orthic/optim.h"
#include "orthic/schedule.h"
#include "orthic/segment.h"

#endif
