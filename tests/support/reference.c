#include "support/reference.h"

#include <math.h>

double *reference_product(const double *a, const double *b, int64_t m, int64_t n, int64_t k) {
    double *c = zero_doubles(m * n);
    for (int64_t i = 0; i < m; i++)
        for (int64_t p = 0; p < k; p++)
            for (int64_t j = 0; j < n; j++)
                c[i * n + j] += a[i * k + p] * b[p * n + j];
    return c;
}

double *reference_transpose(const double *x, int64_t rows, int64_t cols) {
    double *turned = zero_doubles(rows * cols);
    for (int64_t i = 0; i < rows * cols; i++)
        turned[i % cols * rows + i / cols] = x[i];
    return turned;
}

double *reference_newton_schulz(const double *x, int64_t rows, int64_t cols,
                                const double (*table)[3], int steps, double safety,
                                double epsilon) {
    const bool tall = rows > cols;
    const int64_t side = tall ? cols : rows, length = tall ? rows : cols;
    const double *wide = tall ? reference_transpose(x, rows, cols) : x;
    double squares = 0, *y = zero_doubles(rows * cols);
    for (int64_t i = 0; i < rows * cols; i++)
        squares += x[i] * x[i];
    for (int64_t i = 0; squares > 0 && i < rows * cols; i++)
        y[i] = wide[i] / (safety * sqrt(squares) + epsilon);
    for (int step = 0; step < steps; step++) {
        const double *r =
            reference_product(y, reference_transpose(y, side, length), side, side, length);
        double *z = reference_product(r, r, side, side, side);
        for (int64_t i = 0; i < side * side; i++)
            z[i] = table[step][0] * (i % (side + 1) == 0) + table[step][1] * r[i] +
                   table[step][2] * z[i];
        y = reference_product(z, y, side, length, side);
    }
    return tall ? reference_transpose(y, side, length) : y;
}

double *reference_polar_express(const double *x, int64_t rows, int64_t cols, double epsilon) {
    static const double table[][3] = {
        {8.156554524902461, -22.48329292557795, 15.878769915207462},
        {4.042929935166739, -2.808917465908714, 0.5000178451051316},
        {3.8916678022926607, -2.772484153217685, 0.5060648178503393},
        {3.285753657755655, -2.3681294933425376, 0.46449024233003106},
        {2.3465413258596377, -1.7097828382687081, 0.42323551169305323}};
    return reference_newton_schulz(x, rows, cols, table, 5, 1.02, epsilon);
}
