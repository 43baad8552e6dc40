/* A step is X <- Z X with Z = a I + b R + c R^2 and R = X X'. Several steps can run on the small
 * matrices alone, since the next R is Z R Z: their Zs are multiplied up, and X is touched once.
 * All of these matrices are polynomials in R, so every product among them is symmetric. Rounding
 * errors grow along such a run, so R is formed from X anew after two steps and then every three. */
#include "linalg/newton_schulz.h"

#include <float.h>
#include <math.h>

#include "base/error.h"
#include "linalg/arrays.h"
#include "matmul/matmul.h"

enum {
    MAX_STEPS = 100,
    LONGEST_RUN = 5, /* on one R, if errors of a few percent are allowed */
    INT8_STEPS = 2,  /* the last ones; the steps after an error amplify it */
    LEAST_INT8_SIDE = 128,
    LEAST_SIDE_WITHOUT_VNNI = 96, /* below it, int16 does not repay its packing */
};

static const double polar_express[][3] = {
    {8.156554524902461, -22.48329292557795, 15.878769915207462},
    {4.042929935166739, -2.808917465908714, 0.5000178451051316},
    {3.8916678022926607, -2.772484153217685, 0.5060648178503393},
    {3.285753657755655, -2.3681294933425376, 0.46449024233003106},
    {2.3465413258596377, -1.7097828382687081, 0.42323551169305323},
};
static const double five_step[][3] = {
    {4.0848, -6.8946, 2.9270}, {3.9505, -6.3029, 2.6377}, {3.7418, -5.5913, 2.3037},
    {2.8769, -3.1427, 1.2046}, {2.8366, -3.0525, 1.2012},
};
static const double classic[][3] = {
    {3.4445, -4.7750, 2.0315}, {3.4445, -4.7750, 2.0315}, {3.4445, -4.7750, 2.0315},
    {3.4445, -4.7750, 2.0315}, {3.4445, -4.7750, 2.0315},
};

static orthic_status check_own_table(const orthic_newton_schulz_options *options,
                                     orthic_error *error) {
    if (!options->coefficients || options->steps < 1 || options->steps > MAX_STEPS)
        return FAIL(error, ORTHIC_INVALID,
                    "ORTHIC_OWN_TABLE needs coefficients and 1 to %d steps, but steps is %d%s",
                    MAX_STEPS, options->steps,
                    options->coefficients ? "" : " and coefficients is NULL");
    for (int i = 0; i < 3 * options->steps; i++)
        if (!isfinite(options->coefficients[i / 3][i % 3]))
            return FAIL(error, ORTHIC_INVALID, "coefficients[%d][%d] is not finite", i / 3, i % 3);
    return ORTHIC_OK;
}

orthic_status newton_schulz_recipe_of(const orthic_newton_schulz_options *options,
                                      newton_schulz_recipe *recipe, orthic_error *error) {
    orthic_newton_schulz_options o = orthic_newton_schulz_defaults();
    TRY(options_read(&o, sizeof o, options, "the Newton-Schulz options", error));
    if (!(o.epsilon >= 0 && o.epsilon <= FLT_MAX))
        return FAIL(error, ORTHIC_INVALID, "epsilon is %g; it must be finite and at least 0",
                    o.epsilon);
    if (!(o.least_norm >= 0 && o.least_norm <= FLT_MAX))
        return FAIL(error, ORTHIC_INVALID, "least_norm is %g; it must be finite and at least 0",
                    o.least_norm);
    if ((unsigned)o.form > ORTHIC_FORM_GRAM)
        return FAIL(error, ORTHIC_INVALID, "form is %d; use an orthic_iteration_form", (int)o.form);
    *recipe = (newton_schulz_recipe){.coefficients = polar_express,
                                     .steps = 5,
                                     .safety = 1,
                                     .epsilon = o.epsilon,
                                     .form = o.form,
                                     .is_normalized = o.is_normalized,
                                     .allows_bfloat16 = o.allows_bfloat16,
                                     .least_norm = o.least_norm,
                                     .allows_int8 = o.allows_int8};
    switch (o.table) {
    case ORTHIC_POLAR_EXPRESS: recipe->safety = 1.02; break;
    case ORTHIC_FIVE_STEP: recipe->coefficients = five_step; break;
    case ORTHIC_CLASSIC: recipe->coefficients = classic; break;
    case ORTHIC_OWN_TABLE:
        TRY(check_own_table(&o, error));
        recipe->coefficients = o.coefficients, recipe->steps = o.steps;
        break;
    default:
        return FAIL(error, ORTHIC_INVALID, "table is %d; use an orthic_coefficient_table",
                    (int)o.table);
    }
    return ORTHIC_OK;
}

/* A further step in a run takes three small products
 * in place of one and a half long ones, so it pays once X is clearly longer than wide. */
int newton_schulz_run_length(const newton_schulz_recipe *recipe, int64_t side, int64_t length,
                             int step) {
    bool gram = recipe->form == ORTHIC_FORM_GRAM ||
                (recipe->form == ORTHIC_FORM_AUTO && 4 * length > 5 * side);
    return (int)min_i64(!gram ? 1 : step == 0 ? 2 : 3, recipe->steps - step);
}

double newton_schulz_work(const newton_schulz_recipe *recipe, int64_t rows, int64_t cols) {
    const int64_t side = min_i64(rows, cols), length = max_i64(rows, cols);
    const double share = recipe->form == ORTHIC_FORM_PLAIN ? 1 : 0.5;
    double work = 0;
    for (int step = 0, run; step < recipe->steps; step += run) {
        run = newton_schulz_run_length(recipe, side, length, step);
        work += (1 + share) * (double)length + share * (4 * run - 3) * (double)side;
    }
    return work * (double)side * (double)side;
}

newton_schulz_buffers newton_schulz_lay_out(arena *memory, int64_t rows, int64_t cols) {
    newton_schulz_buffers buffers = {.rows = rows, .cols = cols};
    buffers.x = arena_floats(memory, rows, cols);
    buffers.spare = arena_floats(memory, rows, cols);
    for (int i = 0; i < COUNT_OF(buffers.squares); i++)
        buffers.squares[i] = arena_floats(memory, min_i64(rows, cols), min_i64(rows, cols));
    return buffers;
}

static void exchange(float **a, float **b) {
    float *held = *a;
    *a = *b, *b = held;
}

static void normalize(orthic_context *context, const newton_schulz_recipe *recipe,
                      const float *input, float *x, int64_t count) {
    orthic_tensor flat = orthic_matrix((float *)input, 1, count);
    const double factor =
        recipe->is_normalized
            ? 1
            : newton_schulz_factor(
                  recipe,
                  sqrt(slice_sum_squares(
                      context, (tensor_slice){.tensor = &flat, .first = 0, .count = count})));
    array_scale_widely(context, x, factor, input, count);
}

static matmul_problem small_product(int64_t side, const float *a, const float *b, float *c) {
    return (matmul_problem){.m = side,
                            .n = side,
                            .k = side,
                            .a = by_rows(a, side),
                            .b = by_rows(b, side),
                            .c = by_rows(c, side),
                            .epilogue = overwrite(),
                            .symmetric = true};
}

/* b R + c R^2 */
static matmul_problem polynomial_of(int64_t side, const double coefficients[3], const float *r,
                                    float *result) {
    matmul_problem product = small_product(side, r, r, result);
    product.epilogue = (epilogue){.alpha = (float)coefficients[2],
                                  .beta = (float)coefficients[1],
                                  .addend = r,
                                  .addend_stride = side};
    return product;
}

/* R into squares[0]. A tall X stays as it is: R = X' X, and X <- X Z. */
static matmul_problem gram_of(const newton_schulz_buffers *buffers, const float *x) {
    const int64_t rows = buffers->rows, cols = buffers->cols, side = min_i64(rows, cols);
    const matrix whole = by_rows(x, cols), flat = rows <= cols ? whole : transposed(whole);
    return (matmul_problem){.m = side,
                            .n = side,
                            .k = max_i64(rows, cols),
                            .a = flat,
                            .b = transposed(flat),
                            .c = by_rows(buffers->squares[0], side),
                            .epilogue = overwrite(),
                            .symmetric = true};
}

static matmul_problem next_x_of(const newton_schulz_buffers *buffers, const float *z,
                                const float *x, float *next) {
    const int64_t rows = buffers->rows, cols = buffers->cols, side = min_i64(rows, cols);
    return (matmul_problem){.m = rows,
                            .n = cols,
                            .k = side,
                            .a = rows <= cols ? by_rows(z, side) : by_rows(x, cols),
                            .b = rows <= cols ? by_rows(x, cols) : by_rows(z, side),
                            .c = by_rows(next, cols),
                            .epilogue = overwrite()};
}

/* From R in squares[0], the product of the Zs of `steps` steps. */
static float *run_on_gram(orthic_context *context, const double (*coefficients)[3], int steps,
                          int64_t side, bool symmetric, float *const squares[4]) {
    float *r = squares[0], *z = squares[1], *product = squares[2], *spare = squares[3];
    for (int step = 0; step < steps; step++) {
        float *own = step == 0 ? product : z;
        matmul_problem polynomial = polynomial_of(side, coefficients[step], r, own);
        polynomial.add_diagonal = (float)coefficients[step][0];
        polynomial.symmetric = symmetric;
        matmul(context, polynomial);
        for (int64_t i = 0; !symmetric && i < side; i++)
            own[i * side + i] += polynomial.add_diagonal;
        if (step + 1 < steps) {
            matmul(context, small_product(side, own, r, spare));
            matmul(context, small_product(side, spare, own, r));
        }
        if (step > 0) {
            matmul(context, small_product(side, z, product, spare));
            exchange(&product, &spare);
        }
    }
    return product;
}

/* In 16 bits a X is added apart: in Z, a would be rounded the same way all along the diagonal, and
 * could push a singular value out of the next step's range. */
static matmul_problem next_x_in_16_bits(operand_format kind, const newton_schulz_buffers *buffers,
                                        double diagonal, const float *rest, const float *x,
                                        float *next) {
    matmul_problem product = next_x_of(buffers, rest, x, next);
    product.arithmetic = kind;
    product.epilogue = (epilogue){
        .alpha = 1, .beta = (float)diagonal, .addend = x, .addend_stride = buffers->cols};
    return product;
}

/* Returns the mean of the diagonal, which it has subtracted there. */
static float center_diagonal(float *z, int64_t side) {
    double sum = 0;
    for (int64_t i = 0; i < side; i++)
        sum += z[i * (side + 1)];
    const float mean = (float)(sum / (double)side);
    for (int64_t i = 0; i < side; i++)
        z[i * (side + 1)] -= mean;
    return mean;
}

operand_format newton_schulz_format(const orthic_context *context, int64_t side) {
    const operand_format format = sixteen_bit_format(context, side);
    const bool is_slower =
        format == FORMAT_INT16 && !(context->extras & EXTRA_VNNI) && side < LEAST_SIDE_WITHOUT_VNNI;
    return is_slower ? FORMAT_FLOAT32 : format;
}

bool newton_schulz_takes_int8(const orthic_context *context, int64_t side) {
    return side >= LEAST_INT8_SIDE && sixteen_bit_format(context, side) == FORMAT_INT16;
}

/* Returns the steps taken. A run on R loses too much in 16 bits, so its small products stay in
 * float32; beside AMX those are too slow to pay. */
static int run_in_16_bits(orthic_context *context, operand_format kind,
                          const newton_schulz_recipe *recipe, int step,
                          const newton_schulz_buffers *buffers, const float *x, float *next) {
    const double (*coefficients)[3] = recipe->coefficients + step;
    const int left = recipe->steps - step;
    matmul_problem gram = gram_of(buffers, x);
    int run = 1;
    if (kind == FORMAT_INT16 && gram.k > 2 * gram.m)
        run = recipe->allows_int8 ? (int)min_i64(left, LONGEST_RUN)
                                  : newton_schulz_run_length(recipe, gram.m, gram.k, step);
    else if (recipe->allows_int8 && left <= INT8_STEPS && newton_schulz_takes_int8(context, gram.m))
        kind = FORMAT_INT8;
    gram.arithmetic = kind;
    matmul(context, gram);
    float *rest = buffers->squares[1];
    double diagonal = coefficients[0][0];
    if (run > 1) {
        rest = run_on_gram(context, coefficients, run, gram.m, true, buffers->squares);
        diagonal = center_diagonal(rest, gram.m);
    } else {
        matmul_problem polynomial = polynomial_of(gram.m, *coefficients, gram.c.data, rest);
        polynomial.arithmetic = kind;
        matmul(context, polynomial);
    }
    matmul(context, next_x_in_16_bits(kind, buffers, diagonal, rest, x, next));
    return run;
}

/* Returns the steps taken. */
static int run_in_float32(orthic_context *context, const newton_schulz_recipe *recipe, int step,
                          const newton_schulz_buffers *buffers, const float *x, float *next) {
    matmul_problem gram = gram_of(buffers, x);
    gram.symmetric = recipe->form != ORTHIC_FORM_PLAIN;
    matmul(context, gram);
    const int run = newton_schulz_run_length(recipe, gram.m, gram.k, step);
    const float *z = run_on_gram(context, recipe->coefficients + step, run, gram.m, gram.symmetric,
                                 buffers->squares);
    matmul(context, next_x_of(buffers, z, x, next));
    return run;
}

float *newton_schulz(orthic_context *context, const newton_schulz_recipe *recipe,
                     const float *input, const newton_schulz_buffers *buffers) {
    const bool may_round = recipe->allows_bfloat16 && recipe->form == ORTHIC_FORM_AUTO;
    const operand_format kind =
        may_round ? newton_schulz_format(context, min_i64(buffers->rows, buffers->cols))
                  : FORMAT_FLOAT32;
    float *x = buffers->x, *next = buffers->spare;
    normalize(context, recipe, input, x, buffers->rows * buffers->cols);
    for (int step = 0; step < recipe->steps; exchange(&x, &next))
        step += kind == FORMAT_FLOAT32
                    ? run_in_float32(context, recipe, step, buffers, x, next)
                    : run_in_16_bits(context, kind, recipe, step, buffers, x, next);
    return x;
}
