/* Dion: one round of power iteration on B, the momentum or its transpose, which is [p, q].
 * The factors are kept transposed: direction is P' [rank, p], and factor is R' [rank, q]. */
#include <float.h>
#include <math.h>

#include "linalg/arrays.h"
#include "linalg/qr.h"
#include "matmul/matmul.h"
#include "optim/shapes.h"

static int64_t p_of(const task *t) { return along_rows(t->u) ? t->rows : t->cols; }
static int64_t q_of(const task *t) { return along_rows(t->u) ? t->cols : t->rows; }

static matrix b_of(const task *t) {
    const matrix momentum = by_rows(t->staged[MOMENTUM], t->cols);
    return along_rows(t->u) ? momentum : transposed(momentum);
}

static void rank_rows_product(const task *t, matrix a, matrix b, int64_t n, int64_t k, float *out) {
    matmul(t->context, (matmul_problem){.m = t->u->rank,
                                        .n = n,
                                        .k = k,
                                        .a = a,
                                        .b = b,
                                        .c = by_rows(out, n),
                                        .epilogue = overwrite()});
}

static void prepare(task *t) {
    array_combine(t->context, t->staged[MOMENTUM], 1, t->staged[MOMENTUM], t->u->gradient_scale,
                  t->staged[GRAD], t->rows * t->cols);
    rank_rows_product(t, transposed(by_rows(t->staged[BASIS], t->u->rank)), transposed(b_of(t)),
                      p_of(t), q_of(t), t->direction);
}

static void orthonormalize(task *t) {
    if (p_of(t) > 0)
        qr_orthonormalize_rows(t->context, t->direction, t->u->rank, p_of(t), t->spare);
}

static void project(task *t) {
    rank_rows_product(t, by_rows(t->direction, p_of(t)), b_of(t), q_of(t), p_of(t), t->factor);
}

/* sum = beta sum + alpha P right, transposed if the weight is. */
static void add_low_rank(const task *t, float *sum, float beta, float alpha, const float *right) {
    const bool plain = along_rows(t->u);
    matmul(
        t->context,
        (matmul_problem){
            .m = t->rows,
            .n = t->cols,
            .k = t->u->rank,
            .a = transposed(by_rows(plain ? t->direction : right, t->rows)),
            .b = by_rows(plain ? right : t->direction, t->cols),
            .c = by_rows(sum, t->cols),
            .epilogue = {.alpha = alpha, .beta = beta, .addend = sum, .addend_stride = t->cols}});
}

static double factor_norm(const task *t, int64_t row) {
    const float *given = t->u->parameter.factor_norms.data;
    return given ? given[row] : sqrt(t->kernels->sum_squares(t->factor + row * q_of(t), q_of(t)));
}

static void apply(task *t) {
    const int64_t rank = t->u->rank, q = q_of(t);
    if (q == 0)
        return;
    float *unit = t->spare, *is_kept = t->spare + rank * q, *basis = t->staged[BASIS];
    for (int64_t row = 0; row < rank; row++) {
        const double norm = factor_norm(t, row), size = norm + t->options->epsilon;
        t->kernels->scale(unit + row * q, size > 1 / FLT_MAX ? (float)(1 / size) : 0,
                          t->factor + row * q, q);
        /* A column of Q that found nothing stays as it was, and so can find something later. */
        is_kept[row] = (float)(16 * norm <= t->options->epsilon || size <= 1 / FLT_MAX);
    }
    add_low_rank(t, t->staged[MOMENTUM], 1, (float)(t->options->mu - 1), t->factor);
    add_low_rank(t, t->staged[WEIGHT], weight_decay_factor(t),
                 (float)(-t->options->lr * shape_factor(t->u, t->rows)), unit);
    for (int64_t row = 0; row < rank; row++)
        for (int64_t i = 0; is_kept[row] != 0 && i < q; i++)
            unit[row * q + i] = basis[i * rank + row];
    t->kernels->transpose(unit, q, rank, q, basis, rank);
}

const algorithm dion_algorithm = {
    .name = "dion",
    .kind = KIND_LOW_RANK,
    .phases = {[ORTHIC_PHASE_PREPARE] = {.run = prepare,
                                         .reads = BIT(GRAD) | BIT(BASIS),
                                         .changes = BIT(MOMENTUM)},
               [ORTHIC_PHASE_ORTHOGONALIZE] = {.run = orthonormalize},
               [ORTHIC_PHASE_PROJECT] = {.run = project, .reads = BIT(MOMENTUM)},
               [ORTHIC_PHASE_APPLY] = {.run = apply,
                                       .changes = BIT(WEIGHT) | BIT(MOMENTUM) | BIT(BASIS)}},
};
