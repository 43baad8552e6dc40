#include <stdio.h>
#include <string.h>

#include "settings/settings_sources.h"
#include "support/folders.h"

static run_settings resolved;

/* With `yaml` as the file, if it is not NULL, and lr as a flag, if that is not. */
static orthic_status resolve(const char *yaml, const char *lr) {
    enter_fresh_folder();
    orthic_settings *settings;
    assert_ok(orthic_settings_create(&settings, &error));
    orthic_status status = lr ? orthic_settings_set(settings, "lr", lr, &error) : ORTHIC_OK;
    if (yaml && status == ORTHIC_OK) {
        write_text("my.yaml", yaml);
        status = orthic_settings_load(settings, "my.yaml", &error);
    }
    if (status == ORTHIC_OK)
        status = settings_resolve(settings, NULL, &resolved, &error);
    orthic_settings_destroy(settings);
    return status;
}

TEST(a_flag_beats_the_file_which_beats_the_default) {
    assert_ok(resolve(NULL, NULL));
    const run_settings tiny = resolved;
    assert_ok(resolve("lr: 0.5\nn-layer: 7\n", "0.25"));
    assert_true(resolved.lr == 0.25 && resolved.n_layer == 7);
    assert_true(resolved.model_dim == tiny.model_dim &&
                resolved.num_iterations == tiny.num_iterations);
    assert_true(resolved.mu == 0.95 && resolved.warmdown_ratio == 0.2 &&
                resolved.head_lr_scale == 1);
    assert_true(settings_algorithm(&resolved) == ORTHIC_DION && resolved.scalar_opt == SCALAR_LION);
}

TEST(yaml_is_read_as_it_is_meant) {
    assert_ok(resolve("\xef\xbb\xbf---\r\n# a comment\r\nlr: 1e-3   \r\nnum_iterations: 1_000\r\n"
                      "raw_bytes: True\r\nmu: null\r\nval_tokens: 1e6\r\noptimizer: 'AdamW'\r\n"
                      "seed: 9007199254740993\r\ndata_dir: my books # here\r\n",
                      NULL));
    assert_true(resolved.lr == 1e-3 && resolved.num_iterations == 1000 && resolved.raw_bytes);
    assert_true(resolved.mu == 0.95 && resolved.val_tokens == 1000000 && resolved.optimizer == 0);
    assert_true(resolved.seed == 9007199254740993);
    assert_string_equal(resolved.data.text, "my books");
    assert_ok(resolve("", NULL));
}

TEST(bad_yaml_is_refused_with_its_line) {
    static const char *const cases[][2] = {
        {"mu: 0.9\nlr: 0,02\n", "my.yaml, line 2: lr is '0,02'"},
        {"lr: 1\nmu: 0.9\nlr: 2\n", "line 3: lr is set twice"},
        {"n_layer: 1\nn-layer: 2\n", "line 2: n_layer is set twice"},
        {"n_layers: 3\n", "line 1: unknown key 'n_layers'; did you mean 'n_layer'?"},
        {"learning_rate: 3\n", "did you mean 'lr'?"},
        {"n_layer: 2.5\n", "a whole number from 1"},
        {"lr: nan\n", "lr is 'nan'"},
        {"lr: 1e999\n", "lr is '1e999'"},
        {"lr: [1, 2]\n", "lr must be a single value"},
        {"lr: &a {b: *a}\n", "must be a single value"},
        {"optimizer: sgd\n", "one of adamw, muon"},
        {"lr: 1\n  mu: 2\n", "line 2: this is not YAML"},
        {"lr=1\n", "lines of the form 'key: value'"},
        {"lr: 1\n---\nmu: 0\n", "second YAML document"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(resolve(cases[i][0], NULL), ORTHIC_INVALID, cases[i][1]);
}

TEST(every_preset_and_built_in_configuration_is_valid) {
    const option_table table = settings_table();
    assert_ok(resolve(NULL, NULL));
    for (const option *o = table.options; o < table.options + table.count; o++) {
        run_settings trial;
        if (o->preset)
            assert_ok(option_parse(o, o->preset, &trial, &error));
        else if (o->kind != OPTION_TEXT &&
                 !(o->traits & SETTING_IGNORED)) /* then tiny must have set it */
            assert_ok(option_parse(o, option_format(o, &resolved).text, &trial, &error));
    }
    orthic_settings *settings;
    assert_ok(orthic_settings_create(&settings, &error));
    for (int i = 0; built_in_config_name(i); i++) {
        assert_ok(orthic_settings_load(settings, built_in_config_name(i), &error));
        assert_ok(orthic_train_dry_run(settings, NULL, NULL, NULL, &error));
    }
    assert_fails(orthic_settings_load(settings, "huge", &error), ORTHIC_INVALID, "speedrun, tiny");
    orthic_settings_destroy(settings);
}

TEST(settings_survive_json) {
    assert_ok(resolve(
        "lr: 0.30000000000000004\nseed: 9007199254740993\nadjust_lr: none\nnesterov: no\n", NULL));
    json_t *stored = settings_to_json(&resolved);
    run_settings again;
    assert_ok(settings_from_json(stored, &again, &error));
    json_decref(stored);
    assert_null(settings_first_change(&resolved, &again, false));
    again.threads++;
    assert_null(settings_first_change(&resolved, &again, false));
    again.lr = 0.3;
    assert_string_equal(settings_first_change(&resolved, &again, false)->name, "lr");
}
