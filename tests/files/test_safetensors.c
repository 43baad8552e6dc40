#include <math.h>
#include <string.h>

#include "files/safetensors.h"
#include "support/folders.h"

static orthic_status load(const char *path, const named_tensor *tensors, int64_t count,
                          orthic_error *failure) {
    safetensors_file file;
    orthic_status status = safetensors_open(path, &file, failure);
    for (int64_t i = 0; i < count && status == ORTHIC_OK; i++)
        status = safetensors_take(&file, &tensors[i], failure);
    if (status == ORTHIC_OK)
        status = safetensors_finish(&file, NULL, failure);
    safetensors_close(&file);
    return status;
}

static named_tensor pair[2];

static void save_pair(void) {
    enter_fresh_folder();
    pair[0] = (named_tensor){"a", orthic_matrix(random_floats(6), 2, 3)};
    pair[1] = (named_tensor){
        "b", orthic_dense((uint16_t *)random_floats(2), ORTHIC_BFLOAT16, 1, (int64_t[]){3})};
    memcpy(pair[1].tensor.data, (uint16_t[]){0x3f80, 0xc000, 0x4040}, 6);
    assert_ok(safetensors_save("f", pair, 2, &error));
}

TEST(tensors_come_back_and_halves_widen) {
    save_pair();
    const named_tensor back[] = {
        {"b", orthic_dense(filled_floats(3, NAN), ORTHIC_FLOAT32, 1, (int64_t[]){3})},
        {"a", orthic_matrix(filled_floats(6, NAN), 2, 3)}};
    assert_ok(load("f", back, 2, &error));
    assert_same_bits(back[0].tensor.data, ((float[]){1, -2, 3}), 3);
    assert_same_bits(back[1].tensor.data, pair[0].tensor.data, 6);
    assert_false(exists("f.partial"));
}

TEST(another_name_or_shape_is_refused) {
    save_pair();
    pair[0].tensor = orthic_matrix(pair[0].tensor.data, 3, 2);
    assert_fails(load("f", pair, 2, &error), ORTHIC_BAD_DATA,
                 "holds a as F32 [2, 3], but the model needs F32 [3, 2]");
    pair[0].name[0] = 'c';
    assert_fails(load("f", pair, 2, &error), ORTHIC_BAD_DATA, "lacks the tensor c");
}

TEST(no_cut_or_changed_byte_gives_wrong_values) {
    save_pair();
    size_t count;
    char *bytes = read_bytes("f", &count);
    const float *right = copied_floats(pair[0].tensor.data, 6);
    for (size_t at = 0; at < count; at++) {
        write_bytes("cut", bytes, at);
        assert_fails(load("cut", pair, 2, &error), ORTHIC_BAD_DATA, "cut is truncated");
        bytes[at] ^= 4;
        write_bytes("changed", bytes, count);
        bytes[at] ^= 4;
        if (load("changed", pair, 2, &error) == ORTHIC_OK) {
            assert_true(at < count - 30); /* some of the metadata does not matter */
            assert_same_bits(pair[0].tensor.data, right, 6);
        }
    }
}

TEST(a_later_version_is_refused) {
    save_pair();
    size_t count;
    char *bytes = read_bytes("f", &count);
    strstr(bytes + 8, "version\":\"1")[10] = '2';
    write_bytes("f", bytes, count);
    assert_fails(load("f", pair, 2, &error), ORTHIC_BAD_DATA, "use a newer release");
}
