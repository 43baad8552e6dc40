/* Each interrupted run of the release must resume to what the release made of it. */
#include <glob.h>
#include <math.h>
#include <string.h>

#include "release/stored.h"

enum { RUNS = 13 };

typedef struct {
    char *bytes, *values;
    size_t count;
    json_t *header;
} tensor_file;

static tensor_file read_tensors(const char *path) {
    tensor_file file;
    uint64_t header_bytes;
    file.bytes = read_bytes(path, &file.count);
    memcpy(&header_bytes, file.bytes, sizeof header_bytes);
    file.header = parsed(file.bytes + sizeof header_bytes, NULL);
    file.values = file.bytes + sizeof header_bytes + header_bytes;
    json_object_del(file.header, "__metadata__");
    return file;
}

/* Where the tensor starts (0) or ends (1). */
static char *edge_of(const tensor_file *file, const json_t *tensor, size_t edge) {
    return file->values +
           json_integer_value(json_array_get(json_object_get(tensor, "data_offsets"), edge));
}

static double farther(double distance, double a, double b) {
    return isfinite(a - b) ? fmax(distance, fabs(a - b)) : INFINITY;
}

static double distance_of_weights(const char *name) {
    tensor_file ours = read_tensors(text_of("unfinished/%s/model.safetensors", name)),
                theirs = read_tensors(text_of("finished/%s/model.safetensors", name));
    assert_int_equal(json_object_size(ours.header), json_object_size(theirs.header));
    double distance = 0;
    const char *key;
    json_t *stored;
    json_object_foreach (theirs.header, key, stored) {
        const json_t *own = json_object_get(ours.header, key);
        if (!json_equal(json_object_get(own, "shape"), json_object_get(stored, "shape")))
            fail_msg("%s lacks %s, or has it in another shape", name, key);
        assert_string_equal(text_at(own, "dtype"), "F32");
        const char *a = edge_of(&ours, own, 0), *end = edge_of(&theirs, stored, 1);
        for (const char *b = edge_of(&theirs, stored, 0); b < end; a += 4, b += 4) {
            float pair[2];
            memcpy(&pair[0], a, 4), memcpy(&pair[1], b, 4);
            distance = farther(distance, pair[0], pair[1]);
        }
    }
    json_decref(ours.header), json_decref(theirs.header);
    return distance;
}

/* Covers the lines from before the interruption too. */
static double distance_of_metrics(const char *name) {
    static const char *const keys[] = {"step", "loss", "val_loss", "lr", "grad_norm"};
    const char *ours = read_text(text_of("unfinished/%s/metrics.jsonl", name)),
               *theirs = read_text(text_of("finished/%s/metrics.jsonl", name));
    double distance = 0;
    while (strchr(ours, '{') || strchr(theirs, '{')) {
        json_t *own = parsed(ours, &ours), *stored = parsed(theirs, &theirs);
        for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
            distance = farther(distance, json_number_value(json_object_get(own, keys[i])),
                               json_number_value(json_object_get(stored, keys[i])));
        json_decref(own), json_decref(stored);
    }
    return distance;
}

/* Another order of sums moves a float32 run by up to 3e-6, but flips roundings to bfloat16. */
static double tolerance_of(const char *name) {
    return strstr(name, "bf16") ? 2e-2 : strstr(name, "mixed-precision") ? 5e-3 : 5e-5;
}

/* In units of the tolerance. */
static double error_of_resuming(const char *name, const char *flags) {
    output_of(text_of("train --out unfinished/%s %s", name, flags));
    return fmax(distance_of_weights(name), distance_of_metrics(name)) / tolerance_of(name);
}

static void for_each_run(void (*check)(const char *name)) {
    glob_t found;
    enter_fresh_folder();
    shell("cp -r '" STORED "runs/'* .");
    assert_int_equal(glob("unfinished/*", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, RUNS);
    for (size_t i = 0; i < RUNS; i++)
        check(strchr(found.gl_pathv[i], '/') + 1);
    globfree(&found);
}

static void restore(const char *name) {
    shell(text_of("rm -r unfinished/%s && cp -r '" STORED "runs/unfinished/%s' unfinished", name,
                  name));
}

static void check_resumes(const char *name) {
    static const char *const variants[] = {"", "--threads 3 --device_batch_size 1 --recompute"};
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) {
        restore(name);
        const double ratio = error_of_resuming(name, variants[i]);
        print_message("%s %s: %.3f of the tolerance\n", name, variants[i], ratio);
        assert_true(ratio <= 1);
    }
}

TEST(interrupted_runs_resume_to_the_losses_and_weights_of_the_release) {
    for_each_run(check_resumes);
}

/* Zeroes the tensors whose names end in `kind`, and disowns the checksum. False if there is none.
 */
static bool lose_state(const char *name, const char *kind) {
    const char *path =
        text_of("unfinished/%s/checkpoints/step-00000005/optimizer.safetensors", name);
    tensor_file file = read_tensors(path);
    bool has_any = false;
    const char *key;
    json_t *tensor;
    json_object_foreach (file.header, key, tensor) {
        if (strcmp(strrchr(key, '.'), kind) != 0)
            continue;
        char *start = edge_of(&file, tensor, 0);
        memset(start, 0, (size_t)(edge_of(&file, tensor, 1) - start));
        has_any = true;
    }
    *strstr(file.bytes + sizeof(uint64_t), "orthic_checksum") = 'x';
    write_bytes(path, file.bytes, file.count);
    json_decref(file.header);
    return has_any;
}

static void check_loss_shows(const char *name) {
    static const char *const kinds[] = {".momentum", ".variance", ".variance_neuron", ".Q"};
    int tried = 0;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        restore(name);
        if (!lose_state(name, kinds[i]))
            continue;
        const double ratio = error_of_resuming(name, "");
        print_message("%s without %s: %.0f times the tolerance\n", name, kinds[i], ratio);
        assert_true(ratio > 3);
        tried++;
    }
    assert_true(tried > 0);
}

TEST(the_tolerance_shows_the_loss_of_any_kind_of_state) { for_each_run(check_loss_shows); }

static void check_stays(const char *name) {
    output_of(text_of("train --out finished/%s", name));
    shell(text_of("diff -r finished/%s '" STORED "runs/finished/%s'", name, name));
}

TEST(finished_runs_stay_as_they_are) { for_each_run(check_stays); }
