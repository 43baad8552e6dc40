/* From the settings to a model's config, and back. */
#pragma once

#include "settings/settings.h"

model_config settings_model(const run_settings *settings);
/* All keys of the model but sequence_length. */
void settings_take_model(run_settings *s, const model_config *c);
