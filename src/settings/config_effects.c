#include "settings/config_effects.h"

#include <string.h>

#include "files/text.h"
#include "settings/settings_sources.h"

static void add_change(const orthic_settings *given, const option *key, const option_text *before,
                       const option_text *now, config_effects *effects) {
    const bool is_named = json_object_get(given->file, key->name);
    option_text *to = is_named ? &effects->named : &effects->omitted;
    if (*to->text)
        TEXT_APPEND(to->text, ", ");
    else if (is_named)
        TEXT_APPEND(to->text, "%s changes these defaults: ", given->file_name.text);
    else
        TEXT_APPEND(to->text, "%s omits these keys, so they take the defaults of microsoft/dion: ",
                    given->file_name.text);
    TEXT_APPEND(to->text, "%s %.200s", key->name, now->text);
    if (*before->text)
        TEXT_APPEND(to->text, " (not %.200s)", before->text);
}

static orthic_status list_changes(const orthic_settings *given, const run_settings *defaults,
                                  const run_settings *resolved, config_effects *effects,
                                  orthic_error *error) {
    run_settings without_file;
    TRY(settings_resolve(&(orthic_settings){.flags = given->flags}, defaults, &without_file,
                         error));
    const option_table table = settings_table();
    for (const option *key = table.options; key < table.options + table.count; key++) {
        const option_text before = option_format(key, &without_file),
                          now = option_format(key, resolved);
        const bool is_path = key->kind == OPTION_TEXT && !key->preset && key->most == 0;
        if (!is_path && !(key->traits & SETTING_IGNORED) && *now.text &&
            strcmp(before.text, now.text) != 0)
            add_change(given, key, &before, &now, effects);
    }
    return ORTHIC_OK;
}

/* Warns if lr comes from a file or from defaults that chose it for another optimizer. */
static orthic_status check_rate(const orthic_settings *given, const run_settings *defaults,
                                const run_settings *resolved, option_text *warning,
                                orthic_error *error) {
    if (json_object_get(given->flags, "lr"))
        return ORTHIC_OK;
    const bool is_of_file = json_object_get(given->file, "lr");
    orthic_settings source = {.file = given->file, .names_chat = given->names_chat};
    json_t *no_keys = json_object();
    if (given->file && !is_of_file)
        source.file = no_keys;
    run_settings tuned;
    const orthic_status status = no_keys
                                     ? settings_resolve(&source, defaults, &tuned, error)
                                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the settings");
    json_decref(no_keys);
    if (status == ORTHIC_OK && tuned.optimizer != resolved->optimizer)
        TEXT_APPEND(
            warning->text,
            "warning: lr is %g, which %s for %s; set --lr for %s, or it may seem worse than it is",
            resolved->lr, is_of_file ? "the configuration chose" : "was tuned",
            setting_text(&tuned, "optimizer").text, setting_text(resolved, "optimizer").text);
    return status;
}

orthic_status config_effects_find(const orthic_settings *given, const run_settings *defaults,
                                  config_effects *effects, orthic_error *error) {
    run_settings resolved;
    TRY(settings_resolve(given, defaults, &resolved, error));
    *effects->named.text = *effects->omitted.text = *effects->rate.text = '\0';
    if (given->file && !given->names_chat)
        TRY(list_changes(given, defaults, &resolved, effects, error));
    return check_rate(given, defaults, &resolved, &effects->rate, error);
}
