/* What a precision comes to for this model on this processor. */
#pragma once

#include "train/trainer.h"

/* Turns `auto` into float32 in the model's configuration where 8 bits would gain too little, and
 * describes the arithmetic in the run's state. The parameter table must exist. */
void plan_precision(trainer *t);

/* Whether `auto` would be much faster than float32. */
bool auto_gains_much(const trainer *t);
