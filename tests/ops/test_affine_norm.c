#include <math.h>

#include "base/dtypes/elements.h"
#include "ops/affine_norm.h"
#include "support/arrays.h"

typedef struct {
    double *y, *dx, *dgain, *dbias;
} expected_results;

static void add_row(const affine_norm *n, const float *x, const float *dy, int64_t start,
                    const expected_results *e) {
    const double width = (double)n->width;
    double mean = 0, squares = 0, mean_g = 0, mean_gn = 0;
    for (int64_t j = 0; n->centered && j < n->width; j++)
        mean += x[j] / width;
    for (int64_t j = 0; j < n->width; j++)
        squares += (x[j] - mean) * (x[j] - mean);
    const double scale = 1 / sqrt(squares / width + n->epsilon);
    for (int64_t j = 0; j < n->width; j++) {
        mean_g += n->centered ? (double)dy[j] * n->gain[j] / width : 0;
        mean_gn += (double)dy[j] * n->gain[j] * (x[j] - mean) * scale / width;
    }
    for (int64_t j = 0; j < n->width; j++) {
        const double normalized = (x[j] - mean) * scale;
        e->y[start + j] = normalized * n->gain[j] + (n->bias ? n->bias[j] : 0);
        e->dx[start + j] = 1 + scale * ((double)dy[j] * n->gain[j] - mean_g - normalized * mean_gn);
        e->dgain[j] += dy[j] * normalized, e->dbias[j] += dy[j];
    }
}

/* The results one after the other: y, dx, dgain and dbias. */
static float *run(orthic_context *on, affine_norm n, const float *x, const float *dy) {
    const int64_t count = n.rows * n.width, bytes = count * dtype_bytes(n.normalized.dtype);
    assert_ok(context_reserve_workers(on, affine_norm_worker_bytes(n.width), &error));
    assert_ok(scratch_reserve(&on->scratch, affine_norm_shared_bytes(n.rows, n.width), &error));
    n.normalized.data = guarded_bytes(bytes), n.scale = filled_floats(n.rows, NAN);
    void *y = guarded_bytes(bytes);
    float *results = filled_floats(2 * (count + n.width), 1);
    affine_norm_forward(on, &n, x, y);
    for (int64_t i = 0; i < count; i++)
        results[i] = (float)element_get(n.normalized.dtype, y, i);
    affine_norm_backward(on, &n,
                         &(affine_norm_gradients){.dy = dy,
                                                  .dx = results + count,
                                                  .dgain = results + 2 * count,
                                                  .dbias = results + 2 * count + n.width,
                                                  .adds_to_dx = true});
    return results;
}

KERNEL_TEST(both_passes_match_float64_on_any_threads) {
    static const int64_t shapes[][2] = {{1, 5}, {131, 300}, {35, 4500}};
    for (int i = 0; i < 4 * COUNT_OF(shapes); i++) {
        const int64_t rows = shapes[i / 4][0], width = shapes[i / 4][1], count = rows * width;
        const bool is_bf16 = i % 4 >= 2;
        const affine_norm n = {
            .rows = rows,
            .width = width,
            .centered = i % 2,
            .epsilon = 1e-5,
            .gain = random_floats(width),
            .bias = i % 2 ? random_floats(width) : NULL,
            .normalized = typed_rows(NULL, is_bf16 ? ORTHIC_BFLOAT16 : ORTHIC_FLOAT32, width)};
        const float *x = random_floats(count), *dy = random_floats(count);
        const expected_results e = {.y = zero_doubles(count),
                                    .dx = zero_doubles(count),
                                    .dgain = zero_doubles(width),
                                    .dbias = zero_doubles(width)};
        for (int64_t start = 0; start < count; start += width)
            add_row(&n, x + start, dy + start, start, &e);
        const float *got = run(context, n, x, dy);
        const double tolerance = is_bf16 ? 1e-2 : 5e-6;
        assert_close(got, e.y, count, tolerance);
        assert_close(got + count, e.dx, count, tolerance);
        assert_close(got + 2 * count, e.dgain, width, tolerance);
        assert_close(got + 2 * count + width, e.dbias, width, 5e-6);
        assert_same_bits(got, run(single, n, x, dy), 2 * (count + width));
        release_arrays();
    }
}
