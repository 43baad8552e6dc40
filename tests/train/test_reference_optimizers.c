/* The optimizers against values recorded from microsoft/dion. It lies here for its file reader. */
#include <stdio.h>

#include "files/files.h"
#include "files/safetensors.h"
#include "support/parameters.h"

static orthic_tensor read_tensor(const safetensors_file *file, const char *format, int index) {
    char name[32];
    snprintf(name, sizeof name, format, index);
    safetensors_entry entry;
    assert_ok(safetensors_find(file, name, &entry, &error));
    void *values = guarded_bytes(entry.bytes);
    assert_ok(safetensors_read(file, &entry, values, &error));
    return orthic_dense(values, ORTHIC_FLOAT32, entry.rank, entry.shape);
}

static orthic_algorithm algorithm_named(const char *name) {
    static const char *const names[] = {"adamw", "Muon",     "NorMuon", "Dion",
                                        "Dion2", "NorDion2", "lion"};
    orthic_algorithm id = 0;
    while (id < ORTHIC_LION && strcmp(name, names[id]) != 0)
        id++;
    assert_string_equal(name, names[id]);
    return id;
}

/* The unpacking is strict: a key that is not understood fails the test. */
static orthic_optimizer_options options_from(json_t *keys, const char *algorithm) {
    static orthic_newton_schulz_options table;
    static int64_t splits[3];
    json_unpack(keys, "{s?s}", "algorithm", &algorithm);
    orthic_optimizer_options o = orthic_optimizer_defaults(algorithm_named(algorithm));
    int nesterov = 0, cautious = 0, flatten = 0, polar = 1, heads = 1, multiple = 1, sizes[3] = {0};
    json_t *adjust = NULL;
    assert_int_equal(
        json_unpack(
            keys,
            "{s?s s?F s?F s?F s?F s?F s?F s?F s?F s?[FF] s?b s?b s?b s?b s?i s?i s?[iii] s?o !}",
            "algorithm", &algorithm, "lr", &o.lr, "weight_decay", &o.weight_decay, "epsilon",
            &o.epsilon, "mu", &o.mu, "ef_decay", &o.mu, "muon_beta2", &o.muon_beta2, "fraction",
            &o.fraction, "rank_fraction", &o.fraction, "betas", &o.beta1, &o.beta2, "nesterov",
            &nesterov, "cautious_wd", &cautious, "flatten", &flatten, "use_polar_express", &polar,
            "num_heads", &heads, "rank_multiple_of", &multiple, "split_sizes", sizes, sizes + 1,
            sizes + 2, "adjust_lr", &adjust),
        0);
    o.nesterov = nesterov, o.cautious_wd = cautious, o.flatten = flatten, o.num_heads = heads,
    o.rank_multiple_of = multiple;
    if (adjust)
        o.adjust_lr = json_is_null(adjust) ? ORTHIC_ADJUST_NONE
                      : strcmp(json_string_value(adjust), "rms_norm") == 0
                          ? ORTHIC_ADJUST_RMS_NORM
                          : ORTHIC_ADJUST_SPECTRAL_NORM;
    for (int i = 0; sizes[0] && i < 3; i++)
        splits[i] = sizes[i], o.split_sizes = splits, o.split_count = 3;
    table = orthic_newton_schulz_defaults(), table.table = ORTHIC_FIVE_STEP;
    o.newton_schulz = polar ? NULL : &table;
    return o;
}

static orthic_status check_file(const char *folder, const char *name, void *count,
                                orthic_error *unused) {
    (void)unused;
    const path_text path = path_join(folder, name);
    safetensors_file file;
    assert_ok(safetensors_open(path.text, &file, &error));
    json_t *keys = json_loads(safetensors_metadata(&file, "kwargs"), 0, NULL);
    assert_int_equal(
        json_object_update_new(keys, json_loads(safetensors_metadata(&file, "group"), 0, NULL)), 0);
    const orthic_optimizer_options options =
        options_from(keys, safetensors_metadata(&file, "optimizer"));
    json_decref(keys);

    orthic_parameter p = orthic_parameter_defaults(&options);
    p.weight = read_tensor(&file, "param", 0);
    add_state(&p);
    if (options.algorithm == ORTHIC_DION)
        p.q = read_tensor(&file, "Q", 0);
    const int64_t size = tensor_count(&p.weight);
    for (int i = 0; i < 4; i++) {
        const float *before = values_of(&p.weight),
                    *expected = read_tensor(&file, "expected.%d", i).data;
        p.grad = read_tensor(&file, "grad.%d", i);
        assert_ok(step(&p, 1));
        const double difference =
            distance(p.weight.data, expected, size) / distance(expected, before, size);
        if (!(difference < 1e-4))
            fail_msg("%s: update %d is off by %g", name, i, difference);
    }
    safetensors_close(&file);
    ++*(int *)count;
    return ORTHIC_OK;
}

KERNEL_TEST(every_update_matches_dion) {
    int count = 0;
    assert_ok(folder_visit(SOURCE_FOLDER "/tests/data/optimizers", check_file, &count, &error));
    assert_int_equal(count, 27);
}
