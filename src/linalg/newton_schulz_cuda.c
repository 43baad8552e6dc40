/* The iteration on a GPU, in the dtype of its tensors. newton_schulz.c explains the runs. Here Z is
 * kept as a I + P with P = b R + c R^2, since in 16 bits the sum would round much of P away. */
#include <math.h>

#include "cuda/gemm.h"
#include "linalg/newton_schulz.h"

/* The elements of a large R would be subnormal in float16, so its buffers hold multiples. */
enum { FLOAT16_SCALE = 256, BLOCK_ROWS = 4, TILES_IN_BLOCKED_SIDE = 16 };

/* A dense batch whose elements stand for data / scale. */
typedef struct {
    matrix m;
    double scale;
} stored;

typedef struct {
    gpu *g;
    orthic_dtype dtype;
    newton_schulz_recipe recipe;
    int64_t count, side, length;
    int64_t block,
        tile;       /* rows of a symmetric product's blocks, or 0; and those mirrored at once */
    stored x, next; /* [side, length]: a tall matrix is seen transposed */
    stored r, rest, product, spare; /* [side, side]; the last two only in the Gram form */
    void *ones, *identities;
} iteration;

static matrix batch_by_rows(const iteration *it, void *data, int64_t stride, int64_t step) {
    return (matrix){.data = data, .row = stride, .col = 1, .step = step, .dtype = it->dtype};
}

static void lay_out(iteration *it, matrix like_x, arena *memory) {
    const int64_t size = dtype_bytes(it->dtype), square = it->side * it->side;
    const double scale = it->dtype == ORTHIC_FLOAT16 ? FLOAT16_SCALE : 1;
    const bool is_gram = it->recipe.form == ORTHIC_FORM_GRAM;
    stored *buffers[] = {&it->x, &it->next, &it->r, &it->rest, &it->product, &it->spare};
    for (int i = 0; i < (is_gram ? 6 : 4); i++) {
        *buffers[i] = (stored){.m = i < 2 ? like_x : batch_by_rows(it, NULL, it->side, square),
                               .scale = scale};
        buffers[i]->m.data = arena_take(memory, it->count * buffers[i]->m.step, size);
    }
    it->identities = arena_take(memory, it->block * (it->tile + 1), size);
}

static void copy(const iteration *it, stored to, stored from) {
    gpu_copy(it->g, to.m.data, from.m.data, it->count * from.m.step * dtype_bytes(it->dtype));
}

/* Copies rows [first, first + block) of c, left of the diagonal, to their place above it. cuBLAS
 * cannot transpose 16-bit numbers, but by a product with the identity. */
static void mirror(const iteration *it, matrix c, int64_t first) {
    const int64_t tile = it->tile;
    for (int64_t s = 0; s < it->count; s++) {
        matrix below = submatrix(c, s * it->side + first, 0),
               above = submatrix(c, s * it->side, first);
        below.step = tile * it->side, above.step = tile;
        const matrix identity = batch_by_rows(it, it->identities, tile, tile * (tile + 1));
        gpu_multiply(it->g,
                     (gpu_product){.m = first,
                                   .n = tile,
                                   .k = tile,
                                   .a = transposed(below),
                                   .b = identity,
                                   .c = above,
                                   .alpha = 1},
                     it->block / tile);
    }
}

/* The first block row, which has nothing to mirror, takes the odd rows. */
static void multiply_triangle(const iteration *it, gpu_product whole) {
    for (int64_t first = 0, end = it->side - (BLOCK_ROWS - 1) * it->block; first < it->side;
         first = end, end += it->block) {
        gpu_product part = whole;
        part.m = end - first, part.n = end;
        part.a = submatrix(whole.a, first, 0);
        part.c = submatrix(whole.c, first, 0);
        gpu_multiply(it->g, part, it->count);
        if (first > 0)
            mirror(it, whole.c, first);
    }
}

/* c = alpha a b + beta addend, where the addend may be c. */
typedef struct {
    stored c;
    double alpha;
    stored a, b;
    double beta;
    stored addend;
} term;

static gpu_product prepare(const iteration *it, term t, int64_t n, int64_t k) {
    if (t.beta != 0 && t.addend.m.data != t.c.m.data)
        copy(it, t.c, t.addend);
    return (gpu_product){.m = it->side,
                         .n = n,
                         .k = k,
                         .a = t.a.m,
                         .b = t.b.m,
                         .c = t.c.m,
                         .alpha = t.alpha * t.c.scale / (t.a.scale * t.b.scale),
                         .beta = t.beta == 0 ? 0 : t.beta * t.c.scale / t.addend.scale};
}

static void symmetric(const iteration *it, term t, int64_t k) {
    multiply_triangle(it, prepare(it, t, it->side, k));
}

/* The diagonal is a matrix of one row. */
static void add_identity(const iteration *it, stored square, double factor) {
    const matrix ones = batch_by_rows(it, it->ones, it->side, it->side),
                 diagonal = {.data = square.m.data,
                             .row = 1,
                             .col = it->side + 1,
                             .step = square.m.step,
                             .dtype = it->dtype};
    gpu_multiply(it->g,
                 (gpu_product){.m = 1,
                               .n = it->side,
                               .k = 1,
                               .a = ones,
                               .b = ones,
                               .c = diagonal,
                               .alpha = factor * square.scale,
                               .beta = 1},
                 it->count);
}

static void exchange(stored *a, stored *b) {
    const stored held = *a;
    *a = *b, *b = held;
}

/* From R, the product of the Zs of several steps. */
static void run_on_gram(iteration *it, const double (*coefficients)[3], int steps) {
    for (int step = 0; step < steps; step++) {
        const double a = coefficients[step][0], b = coefficients[step][1],
                     c = coefficients[step][2];
        symmetric(
            it,
            (term){.c = it->rest, .alpha = c, .a = it->r, .b = it->r, .beta = b, .addend = it->r},
            it->side);
        if (step == 0) {
            copy(it, it->product, it->rest);
            add_identity(it, it->product, a);
        } else {
            symmetric(it,
                      (term){.c = it->spare,
                             .alpha = 1,
                             .a = it->rest,
                             .b = it->product,
                             .beta = a,
                             .addend = it->product},
                      it->side);
            exchange(&it->product, &it->spare);
        }
        if (step + 1 < steps) {
            symmetric(it,
                      (term){.c = it->spare,
                             .alpha = 1,
                             .a = it->r,
                             .b = it->rest,
                             .beta = a,
                             .addend = it->r},
                      it->side);
            symmetric(it,
                      (term){.c = it->r,
                             .alpha = 1,
                             .a = it->rest,
                             .b = it->spare,
                             .beta = a,
                             .addend = it->spare},
                      it->side);
        }
    }
}

static void iterate(iteration *it, stored x, stored out) {
    for (int step = 0, run; step < it->recipe.steps; step += run) {
        const double *abc = it->recipe.coefficients[step];
        run = newton_schulz_run_length(&it->recipe, it->side, it->length, step);
        symmetric(
            it,
            (term){.c = it->r, .alpha = 1, .a = x, .b = {.m = transposed(x.m), .scale = x.scale}},
            it->length);
        if (run > 1)
            run_on_gram(it, it->recipe.coefficients + step, run);
        else
            symmetric(it,
                      (term){.c = it->rest,
                             .alpha = abc[2],
                             .a = it->r,
                             .b = it->r,
                             .beta = abc[1],
                             .addend = it->r},
                      it->side);
        const stored target = step + run == it->recipe.steps ? out : it->next;
        const term last =
            run > 1
                ? (term){.c = target, .alpha = 1, .a = it->product, .b = x}
                : (term){
                      .c = target, .alpha = 1, .a = it->rest, .b = x, .beta = abc[0], .addend = x};
        gpu_multiply(it->g, prepare(it, last, it->length, it->side), it->count);
        exchange(&it->x, &it->next);
        x = it->x;
    }
}

/* In place. The norm comes in the dtype, so one beyond its normal range is taken again. */
static void normalize(const iteration *it, void *x) {
    const int64_t count = it->side * it->length;
    double norm = gpu_norm(it->g, it->dtype, x, count);
    const float rough = isinf(norm) ? 0x1p-16f : norm < 0x1p-14 ? 0x1p14f : 1;
    if (rough != 1) {
        gpu_scale(it->g, it->dtype, x, count, rough);
        norm = gpu_norm(it->g, it->dtype, x, count) / rough;
    }
    const double factor = it->x.scale * newton_schulz_factor(&it->recipe, norm) / rough;
    gpu_scale(it->g, it->dtype, x, count, isfinite(norm) ? (float)factor : NAN);
}

static void run(iteration *it, stored x, stored out) {
    arena size = {0};
    lay_out(it, x.m, &size);
    void *memory = gpu_allocate(it->g, size.used);
    lay_out(it, x.m, &(arena){.base = memory});
    it->ones =
        gpu_ones(it->g, it->dtype, it->recipe.form == ORTHIC_FORM_GRAM ? it->count * it->side : 0);
    gpu_clear(it->g, it->dtype, it->identities, it->block, it->tile + 1, it->tile + 1);
    gpu_set_ones(it->g, it->dtype, it->identities, it->block, it->tile + 1);
    if (!it->recipe.is_normalized || x.m.data == out.m.data) {
        copy(it, it->x, x);
        x = (stored){.m = it->x.m, .scale = it->recipe.is_normalized ? 1 : it->x.scale};
    }
    for (int64_t s = 0; s < it->count && !it->recipe.is_normalized; s++)
        normalize(it, element_at(x.m.data, it->dtype, s * x.m.step));
    iterate(it, x, out);
    gpu_free(it->g, it->ones);
    gpu_free(it->g, memory);
}

static orthic_status check(const newton_schulz_recipe *recipe, const orthic_tensor *x,
                           const orthic_tensor *out, orthic_error *error) {
    TRY(tensor_check_same_dtype(out, "out", x, "x", error));
    if (x->dtype == ORTHIC_FLOAT64)
        return FAIL(error, ORTHIC_INVALID, "x is float64; use float32, bfloat16 or float16");
    if (x->dtype == ORTHIC_BFLOAT16 && recipe->form == ORTHIC_FORM_GRAM)
        return FAIL(error, ORTHIC_INVALID,
                    "the Gram form diverges in bfloat16; use float16, or ORTHIC_FORM_AUTO");
    if (tensor_count(x) > 0 && (!tensor_is_dense(x) || !tensor_is_dense(out)))
        return FAIL(error, ORTHIC_INVALID, "on a GPU, x and out must be dense and row-major");
    const int64_t each = size_mul(x->shape[x->rank - 2], x->shape[x->rank - 1]);
    if (each > INT32_MAX || tensor_count(x) / max_i64(1, each) > INT32_MAX)
        return FAIL(error, ORTHIC_INVALID,
                    "x has shape %s, but cuBLAS takes at most %d matrices of as many elements",
                    shape_to_text(x->rank, x->shape).text, INT32_MAX);
    return ORTHIC_OK;
}

orthic_status newton_schulz_on_gpu(orthic_context *context, newton_schulz_recipe recipe,
                                   const orthic_tensor *x, const orthic_tensor *out,
                                   int64_t blocked_side, orthic_error *error) {
    TRY(check(&recipe, x, out, error));
    if (tensor_count(x) == 0)
        return ORTHIC_OK;
    const int64_t rows = x->shape[x->rank - 2], cols = x->shape[x->rank - 1];
    iteration it = {.dtype = x->dtype,
                    .recipe = recipe,
                    .count = tensor_count(x) / (rows * cols),
                    .side = min_i64(rows, cols),
                    .length = max_i64(rows, cols)};
    it.tile = blocked_side / TILES_IN_BLOCKED_SIDE;
    if (it.side >= blocked_side && recipe.form != ORTHIC_FORM_PLAIN)
        it.block = it.side / BLOCK_ROWS / it.tile * it.tile;
    /* Where small products are computed whole, a run pays from 3:2 on. */
    if (recipe.form == ORTHIC_FORM_AUTO)
        it.recipe.form = x->dtype != ORTHIC_BFLOAT16 && 2 * it.length > 3 * it.side
                             ? ORTHIC_FORM_GRAM
                             : ORTHIC_FORM_SYMMETRIC;
    const int64_t row = rows <= cols ? cols : 1, col = rows <= cols ? 1 : cols;
    TRY(gpu_enter_checked(context, x->device_index, x->dtype, &it.g, error));
    run(&it,
        (stored){
            .m = {.data = x->data, .row = row, .col = col, .step = rows * cols, .dtype = x->dtype},
            .scale = 1},
        (stored){
            .m =
                {.data = out->data, .row = row, .col = col, .step = rows * cols, .dtype = x->dtype},
            .scale = 1});
    return gpu_leave(it.g, error);
}
