/* All of liborthic. The trainer, in liborthic-train, has its own header: orthic/train.h. */
#ifndef ORTHIC_H
#define ORTHIC_H

#include "orthic/base.h"
#include "orthic/norm.h"
#include "orthic/ops.h"
#include "orthic/optim.h"
#include "orthic/schedule.h"
#include "orthic/segment.h"

#endif
