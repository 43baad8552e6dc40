#include <string.h>

#include "cli/command.h"
#include "settings/settings_sources.h"

const char default_text_field[] = "text";

static const option config_flag = {.name = "config", .kind = OPTION_STRING};

static bool is_flag(const char *argument) { return strncmp(argument, "--", 2) == 0; }

/* Takes the flag's value from after its =, or from the next argument. */
static orthic_status take_value(const option *flag, char ***next, const char *equals,
                                bool has_operand, const char **value, orthic_error *error) {
    const char *following = **next;
    *value = equals ? equals + 1 : following;
    if (equals)
        return ORTHIC_OK;
    const option trial = {.name = "", .kind = OPTION_SWITCH};
    if (flag->kind == OPTION_SWITCH &&
        (!following || is_flag(following) ||
         (has_operand && option_parse(&trial, following, &(bool){0}, NULL))))
        *value = "true";
    else if (!following ||
             (is_flag(following) && flag->kind != OPTION_STRING && flag->kind != OPTION_LIST))
        return FAIL(error, ORTHIC_INVALID, "--%s needs a value", flag->name);
    else
        ++*next;
    return ORTHIC_OK;
}

static orthic_status parse_flag(const command *self, char ***next, argument_targets targets,
                                orthic_error *error) {
    const char *text = *(*next)++ + 2, *equals = strchr(text, '='), *value;
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(text, "="), text);
    const option_table tables[] = {self->flags, {&config_flag, 1}, settings_table()};
    const int table_count = self->run_with_settings ? 3 : 1;
    for (int i = 0; i < table_count; i++) {
        const option *flag = option_find(tables[i], name);
        if (!flag)
            continue;
        TRY(take_value(flag, next, equals, targets.operand, &value, error));
        return i == 0   ? option_parse(flag, value, targets.values, error)
               : i == 1 ? orthic_settings_load(targets.settings, value, error)
                        : orthic_settings_set(targets.settings, name, value, error);
    }
    return option_refuse(tables, table_count, self->run_with_settings ? "key" : "flag", name,
                         error);
}

orthic_status arguments_parse(const command *self, char **arguments, argument_targets targets,
                              orthic_error *error) {
    options_apply_presets(self->flags, targets.values);
    while (*arguments) {
        if (is_flag(*arguments))
            TRY(parse_flag(self, &arguments, targets, error));
        else if (targets.operand_count && (**arguments != '-' || !(*arguments)[1]))
            targets.operand[(*targets.operand_count)++] = *arguments++;
        else if (targets.operand && !*targets.operand && **arguments != '-')
            *targets.operand = *arguments++;
        else
            return FAIL(error, ORTHIC_INVALID, "unexpected argument '%.200s'; usage: orthic %s %s",
                        *arguments, self->name, self->synopsis);
    }
    if (targets.operand && !*targets.operand && !targets.operand_count)
        return FAIL(error, ORTHIC_INVALID, "an argument is missing; usage: orthic %s %s",
                    self->name, self->synopsis);
    return ORTHIC_OK;
}
