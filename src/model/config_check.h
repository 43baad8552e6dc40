/* Which configs make a model. */
#pragma once

#include "model/config.h"

/* Refuses sizes that are out of range or do not fit together, and options that the family
 * lacks, naming the key. */
orthic_status model_config_check(const model_config *config, orthic_error *error);
