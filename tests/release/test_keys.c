/* The release's flags and keys take all the values that they took, and keep their defaults. */
#include <string.h>

#include "release/stored.h"

/* Arguments are checked in their order, so a refusal of this one shows that those before passed. */
#define LAST " --no_such_flag"

static void for_each(const char *part, void (*check)(const json_t *entry)) {
    enter_stored_folder();
    json_t *listing = parsed(read_text(RELEASE "keys.json"), NULL), *entry;
    size_t i;
    assert_true(json_array_size(json_object_get(listing, part)) > 0);
    json_array_foreach (json_object_get(listing, part), i, entry)
        check(entry);
    json_decref(listing);
}

static void check_flag_of(const char *command, const json_t *entry) {
    size_t i, j;
    json_t *name, *value;
    json_array_foreach (json_object_get(entry, "names"), i, name) {
        const char *line = command, *flag = json_string_value(name);
        json_array_foreach (json_object_get(entry, "values"), j, value)
            line = text_of("%s --%s %s", line, flag, json_string_value(value));
        assert_refused(text_of("%s" LAST, line), 2, "'no_such_flag'");
        if (strcmp(text_at(entry, "allowed"), "text") != 0)
            assert_refused(text_of("%s --%s=wrong" LAST, command, flag), 2, "'wrong'");
    }
}

static void check_flag(const json_t *entry) {
    const char *command = text_at(entry, "command"), *preset = text_at(entry, "default"),
               *name = json_string_value(json_array_get(json_object_get(entry, "names"), 0));
    check_flag_of(command, entry);
    if (preset)
        assert_contains(output_of(text_of("%s --help", command)),
                        text_of("--%s %s ", name, preset));
}

TEST(commands_take_their_flags) { for_each("flags", check_flag); }

static void check_key(const json_t *entry) {
    check_flag_of("train", entry);
    check_flag_of("schedule", entry);
    const char *line = "train";
    size_t i, j;
    json_t *name, *value;
    json_array_foreach (json_object_get(entry, "names"), i, name)
        json_array_foreach (json_object_get(entry, "values"), j, value) {
            const char *path = text_of("%zu-%zu.yaml", i, j);
            write_text(path,
                       text_of("%s: %s\n", json_string_value(name), json_string_value(value)));
            line = text_of("%s --config %s", line, path);
        }
    assert_refused(text_of("%s" LAST, line), 2, "'no_such_flag'");
}

TEST(keys_are_flags_and_lines_of_a_file) { for_each("keys", check_key); }

static void check_configuration(const json_t *entry) {
    shell("rm -rf run");
    output_of(text_of("train %s --out run", text_at(entry, "arguments")));
    json_t *state = parsed(read_text("run/state.json"), NULL), *value;
    const char *key;
    json_object_foreach (json_object_get(entry, "settings"), key, value)
        if (!json_equal(value, json_object_get(json_object_get(state, "settings"), key)))
            fail_msg("%s has changed in: train %s", key, text_at(entry, "arguments"));
    json_decref(state);
}

TEST(defaults_and_configurations_give_the_same_settings) {
    for_each("configurations", check_configuration);
}
