/* --help and the reference page, both from the tables of options. */
#include <string.h>

#include "cli/command.h"
#include "settings/settings_sources.h"

enum { HELP_COLUMN = 34, HELP_WIDTH = 100 };

static void print_wrapped(int column, const char *text) {
    if (column >= HELP_COLUMN)
        putchar('\n'), column = 0;
    for (int length; *text; text += length + (text[length] == ' ')) {
        length = (int)strcspn(text, " ");
        if (column + 1 + length > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column +=
            printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length, text);
    }
    putchar('\n');
}

static void print_option(const option *o, const char *value) {
    char text[1024];
    snprintf(text, sizeof text, "%s%s%s%s", o->help, o->choices ? " One of " : "",
             o->choices ? o->choices : "", o->choices ? "." : "");
    const bool shows_value =
        value && *value && !(o->kind == OPTION_SWITCH && strcmp(value, "false") == 0);
    print_wrapped(printf("  --%s %s", o->name,
                         shows_value                ? value
                         : o->kind == OPTION_SWITCH ? ""
                                                    : "..."),
                  text);
}

static void print_ignored_keys(const char *quote) {
    const option_table table = settings_table();
    printf("\nThese keys of dion and llm-foundry are accepted, and have no effect:\n");
    int column = 0;
    for (const option *o = table.options; o < table.options + table.count; o++)
        if (o->traits & SETTING_IGNORED) {
            if (column > HELP_WIDTH - 30)
                putchar('\n'), column = 0;
            column += printf("%s%s%s%s", column ? " " : "", quote, o->name, quote);
        }
    putchar('\n');
}

static bool is_listed(const command *self, const option *key) {
    char word[64];
    snprintf(word, sizeof word, " %.*s ", (int)strcspn(key->name, "."), key->name);
    return key->help && !option_find(self->flags, key->name) &&
           (!self->listed_keys || strstr(self->listed_keys, word));
}

static void print_settings(const command *self) {
    printf("  --config NAME_OR_FILE%*sA YAML file of the keys below, or one that is built in:\n%*s",
           HELP_COLUMN - 23, "", HELP_COLUMN, "");
    for (int i = 0; built_in_config_name(i); i++)
        printf("%s%s", i ? ", " : "", built_in_config_name(i));
    putchar('\n');
    run_settings tiny;
    const option_table table = settings_table();
    const bool known = settings_resolve(NULL, NULL, &tiny, NULL) == ORTHIC_OK;
    const char *heading = NULL; /* until a key below it is listed */
    for (const option *o = table.options; o < table.options + table.count; o++) {
        heading = o->heading ? o->heading : heading;
        if (!is_listed(self, o))
            continue;
        if (heading)
            printf("\n%s:\n", heading);
        print_option(o, known ? option_format(o, &tiny).text : NULL);
        heading = NULL;
    }
    if (!self->listed_keys)
        print_ignored_keys("");
    puts("\nThe values shown are those of tiny, the configuration used without --config.");
}

void command_print_help(const command *self) {
    printf("usage: orthic %s %s\n\n%s\n\n", self->name, self->synopsis, self->summary);
    for (const option *o = self->flags.options; o < self->flags.options + self->flags.count; o++)
        print_option(o, o->preset);
    if (self->run_with_settings)
        print_settings(self);
}

orthic_status print_settings_reference(orthic_error *error) {
    run_settings tiny;
    TRY(settings_resolve(NULL, NULL, &tiny, error));
    const option_table table = settings_table();
    for (const option *o = table.options; o < table.options + table.count; o++) {
        if (o->traits & SETTING_IGNORED)
            continue;
        if (o->heading)
            printf("\n## %s\n\n| Key | In `tiny` | If a file omits it | Values | Meaning "
                   "|\n|---|---|---|---|---|\n",
                   o->heading);
        const option_text value = option_format(o, &tiny);
        printf("| `%s`%s", o->name, o->traits & SETTING_MAY_CHANGE ? " †" : "");
        if (o->alias)
            printf(", `%s`", o->alias);
        printf(" | %s | %s | %s | %s |\n", value.text, o->preset ? o->preset : value.text,
               o->kind == OPTION_TEXT   ? (o->preset || o->most > 0 ? "text" : "a path")
               : o->kind == OPTION_TIME ? "a [time](schedules.md#times)"
                                        : option_allowed(o).text,
               o->help);
    }
    print_ignored_keys("`");
    return ORTHIC_OK;
}
