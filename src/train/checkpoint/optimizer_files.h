/* The optimizer's state in a checkpoint. It is stored whole, whichever ranks hold it; only the
 * momenta of Dion's compressed sync have a file for each rank. */
#pragma once

#include "train/optimizers.h"

#define OPTIMIZER_FILE "optimizer.safetensors"

/* The first rank writes, and asks the others for their parts meanwhile. They serve it until it
 * dismisses them, which it must do whether it wrote or not. This overwrites the gradients. */
orthic_status optimizer_save(const char *folder, const model_optimizer *optimizer,
                             orthic_error *error);
void optimizer_serve(const model_optimizer *optimizer);
void optimizer_dismiss(const model_optimizer *optimizer);

/* Each rank reads for itself. This overwrites the gradients and the weights. */
orthic_status optimizer_load(const char *folder, const model_optimizer *optimizer,
                             orthic_error *error);
