#include <math.h>

#include "base/dtypes/half.h"
#include "base/tensor.h"
#include "support/arrays.h"

TEST(every_16_bit_value_survives_a_round_trip) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        const float half = float16_to_float((uint16_t)bits),
                    brain = bfloat16_to_float((uint16_t)bits);
        assert_true(isnan(half) ? (bits & 0x7fff) > 0x7c00 : float_to_float16(half) == bits);
        assert_true(isnan(brain) ? (bits & 0x7fff) > 0x7f80 : float_to_bfloat16(brain) == bits);
    }
    assert_true(float16_to_float(1) == 0x1p-24f && float16_to_float(0x7bff) == 65504);
    assert_int_equal(float_to_float16(1 + 0x1p-11f), 0x3c00); /* ties go to even */
    assert_int_equal(float_to_float16(1 + 0x3p-11f), 0x3c02);
    assert_int_equal(float_to_float16(65520), 0x7c00);
    assert_true(isnan(bfloat16_to_float(float_to_bfloat16(bits_float(0x7f800001)))));
}

TEST(a_strided_view_is_read_and_written_in_row_major_order) {
    float *memory = copied_floats((float[]){0, 1, 2, 3, 4, 5}, 6), values[4];
    const orthic_tensor turned = orthic_transposed(orthic_matrix(memory, 2, 3));
    tensor_load(&turned, 1, 4, values);
    assert_same_bits(values, ((float[]){3, 1, 4, 2}), 4);
    tensor_store(&turned, 2, 3, (float[]){7, 8, 9});
    assert_same_bits(memory, ((float[]){0, 7, 9, 3, 8, 5}), 6);
}

TEST(malformed_views_are_refused) {
    float memory[12];
    orthic_tensor view = orthic_matrix(NULL, 2, 3);
    assert_fails(tensor_check(&view, "x", &error), ORTHIC_INVALID, "x has no data");
    view = orthic_matrix(memory, -2, 3);
    assert_fails(tensor_check(&view, "x", &error), ORTHIC_INVALID, "negative");
    view = orthic_matrix(memory, INT64_C(1) << 40, INT64_C(1) << 40);
    assert_fails(tensor_check(&view, "x", &error), ORTHIC_INVALID, "larger than any memory");
    view = orthic_matrix(memory, 2, 3), view.strides[0] = 0;
    assert_ok(tensor_check(&view, "x", &error));
    assert_fails(tensor_check_output(&view, "x", &error), ORTHIC_INVALID, "overlap");
}

TEST(blocks_of_columns_do_not_overlap) {
    float memory[12];
    orthic_tensor left = orthic_matrix(memory, 3, 2), right = orthic_matrix(memory + 2, 3, 2);
    assert_fails(tensor_check_apart(&left, "a", &right, "b", &error), ORTHIC_INVALID, "a and b");
    left.strides[0] = right.strides[0] = 4;
    assert_ok(tensor_check_apart(&left, "a", &right, "b", &error));
}
