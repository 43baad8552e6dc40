#include "matmul/work_tile.h"

void aim_at_c(const matmul_problem *p, int64_t row, int64_t col, bool first, bool last,
              block_product *product) {
    epilogue e = p->epilogue;
    product->c = p->c + row * p->c_stride + col;
    product->c_stride = p->c_stride;
    product->lower = p->symmetric;
    product->diagonal = row - col;
    if (!first)
        e = (epilogue){e.alpha, 1, p->c, p->c_stride, NULL, e.finish, e.saved};
    e.addend = e.addend ? e.addend + row * e.addend_stride + col : NULL;
    e.bias = e.bias ? e.bias + col : NULL;
    e.saved = e.saved ? e.saved + row * p->c_stride + col : NULL;
    e.finish = last ? e.finish : FINISH_NONE;
    product->epilogue = e;
}
