/* Where settings come from. In rising order: defaults, the stored run, a file, and flags. */
#pragma once

#include <jansson.h>

#include "files/files.h"
#include "orthic/train.h"
#include "settings/settings.h"

/* Each is an object from a setting's name to its text, which has passed the check. */
struct orthic_settings {
    json_t *flags, *file; /* file is NULL until one is loaded */
    path_text file_name;
    bool names_chat; /* the file is the configuration of that name */
};

/* `given` may be NULL. `stored` replaces the defaults, unless it is NULL. */
orthic_status settings_resolve(const orthic_settings *given, const run_settings *stored,
                               run_settings *resolved, orthic_error *error);

/* What takes the place of the defaults with `init`. */
orthic_status settings_for_fine_tuning(bool on_conversations, run_settings *settings,
                                       orthic_error *error);

/* Whether the configuration `chat` was asked for by name, which says that rows are conversations.
 */
bool settings_name_chat(const orthic_settings *given);

/* Whether a flag or the file has the key. */
bool settings_give(const orthic_settings *given, const char *key);

/* The settings that a run stores; NULL if out of memory. */
json_t *settings_to_json(const run_settings *settings);
/* A key that is absent, as in a run of an earlier release, takes its preset. */
orthic_status settings_from_json(const json_t *object, run_settings *settings, orthic_error *error);

/* The first setting that differs and may not change within a run, or in a branch of it; or NULL. */
const option *settings_first_change(const run_settings *before, const run_settings *now,
                                    bool in_branch);

/* Name number `index` of the configurations that are built in, or NULL. */
const char *built_in_config_name(int index);

/* A string or, since a path need not be UTF-8, the list of its bytes. Anything else reads as "". */
json_t *option_text_to_json(const option_text *value);
option_text option_text_from_json(const json_t *value);
