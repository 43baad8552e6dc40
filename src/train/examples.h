/* How a run on conversations ends: a few held-out prompts, with the answers before and after. */
#pragma once

#include "train/trainer.h"

/* Call it last: it frees the activations, and reads the first weights over the trained ones. The
 * model is saved by then, so a failure is only a notice. */
void trainer_show_examples(trainer *t);
