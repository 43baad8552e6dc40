/* What a configuration and the flags did to the defaults, in words for the user. */
#pragma once

#include "orthic/train.h"
#include "settings/settings.h"

/* Each is a sentence, or empty. */
typedef struct {
    option_text named;   /* the defaults that the configuration's own keys changed */
    option_text omitted; /* those that changed since it leaves them out */
    option_text rate;    /* a warning, if lr belongs to another optimizer */
} config_effects;

/* `defaults` is as `stored` in settings_resolve. */
orthic_status config_effects_find(const orthic_settings *given, const run_settings *defaults,
                                  config_effects *effects, orthic_error *error);
