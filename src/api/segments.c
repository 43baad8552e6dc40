/* The public segment products: their checks, and views as segment_problems. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor.h"
#include "cuda/gemm.h"
#include "matmul/packed.h"
#include "matmul/segments.h"

enum { A, B, BIAS, C, DC, DA, DB, DBIAS, TENSORS };
enum { ROWS, K, N, COUNT, SIZES };

/* A bias may also lack its first axis. */
static const struct {
    const char *name, *shape;
    bool is_output;
    int rank, sizes[3];
} roles[TENSORS] = {
    [A] = {"a", "[rows, k]", false, 2, {ROWS, K}},
    [B] = {"b", "[segments, k, n]", false, 3, {COUNT, K, N}},
    [BIAS] = {"bias", "[n] or [segments, n]", false, 2, {COUNT, N}},
    [C] = {"c", "[rows, n]", true, 2, {ROWS, N}},
    [DC] = {"dc", "[rows, n]", false, 2, {ROWS, N}},
    [DA] = {"da", "[rows, k]", true, 2, {ROWS, K}},
    [DB] = {"db", "[segments, k, n]", true, 3, {COUNT, K, N}},
    [DBIAS] = {"dbias", "[n] or [segments, n]", true, 2, {COUNT, N}},
};

typedef struct {
    const int64_t *lengths;
    const orthic_tensor *tensors[TENSORS]; /* NULL where absent */
    int64_t sizes[SIZES];
    int sources[SIZES]; /* the tensor that told each size, or TENSORS */
    orthic_segment_options options;
    const orthic_context *context;
} segment_call;

struct orthic_packed_segments {
    /* b's shape and dtype, for the checks. They need a data pointer, which is never read. */
    orthic_tensor plain;
    matrix stack; /* without data if b is empty */
    isa_id isa;
    unsigned extras;
};

static orthic_status refuse_shape(const orthic_tensor *tensor, int id, orthic_error *error) {
    return FAIL(error, ORTHIC_INVALID, "%s has shape %s; it must be %s", roles[id].name,
                shape_to_text(tensor->rank, tensor->shape).text, roles[id].shape);
}

static orthic_status check_sizes(segment_call *call, int id, orthic_error *error) {
    const orthic_tensor *tensor = call->tensors[id];
    const int skipped = (id == BIAS || id == DBIAS) && tensor->rank == 1;
    if (tensor->rank != roles[id].rank - skipped)
        return refuse_shape(tensor, id, error);
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int size = roles[id].sizes[axis + skipped], source = call->sources[size];
        if (size == COUNT && tensor->shape[axis] != call->sizes[COUNT])
            return FAIL(error, ORTHIC_INVALID,
                        "%s has shape %s, for %" PRId64 " segments, but there are %" PRId64
                        " lengths",
                        roles[id].name, shape_to_text(tensor->rank, tensor->shape).text,
                        tensor->shape[axis], call->sizes[COUNT]);
        if (source == TENSORS)
            call->sizes[size] = tensor->shape[axis], call->sources[size] = id;
        else if (tensor->shape[axis] != call->sizes[size])
            return FAIL(
                error, ORTHIC_INVALID, "%s has shape %s and %s has %s; they must be %s and %s",
                roles[source].name,
                shape_to_text(call->tensors[source]->rank, call->tensors[source]->shape).text,
                roles[id].name, shape_to_text(tensor->rank, tensor->shape).text,
                roles[source].shape, roles[id].shape);
    }
    return ORTHIC_OK;
}

static orthic_status check_pair(const orthic_tensor *tensor, int id, const orthic_tensor *other,
                                int other_id, orthic_error *error) {
    const char *name = roles[id].name, *other_name = roles[other_id].name;
    TRY(tensor_check_same_device(tensor, name, other, other_name, error));
    TRY(tensor_check_same_dtype(tensor, name, other, other_name, error));
    return roles[id].is_output ? tensor_check_apart(tensor, name, other, other_name, error)
                               : ORTHIC_OK;
}

/* Each segment's bias is a matrix of one row. */
static orthic_status check_for_gpu(const orthic_tensor *tensor, int id, orthic_error *error) {
    const int last = tensor->rank - 1;
    const bool is_bias = id == BIAS || id == DBIAS;
    const matrix x = {.row = is_bias ? 0 : tensor->strides[last - 1], .col = tensor->strides[last]};
    return gpu_check_matrix(x, is_bias ? 1 : tensor->shape[last - 1], tensor->shape[last],
                            roles[id].name, error);
}

/* `needed` has a bit for each tensor that must be there. */
static orthic_status check_tensors(segment_call *call, unsigned needed, orthic_error *error) {
    const orthic_tensor **tensors = call->tensors;
    for (int id = 0; id < TENSORS; id++) {
        if (!(needed >> id & 1) && (!tensors[id] || tensor_is_absent(tensors[id]))) {
            tensors[id] = NULL;
            continue;
        }
        TRY(tensor_check_any_device(tensors[id], roles[id].name, roles[id].is_output, error));
        TRY(check_sizes(call, id, error));
        for (int other = 0; other < id; other++)
            if (tensors[other])
                TRY(check_pair(tensors[id], id, tensors[other], other, error));
        if (tensors[id]->device == ORTHIC_CUDA)
            TRY(check_for_gpu(tensors[id], id, error));
    }
    return ORTHIC_OK;
}

static orthic_status check_lengths(const segment_call *call, orthic_error *error) {
    int64_t sum = 0;
    for (int64_t i = 0; i < call->sizes[COUNT]; i++) {
        if (call->lengths[i] < 0)
            return FAIL(error, ORTHIC_INVALID,
                        "segment %" PRId64 " has length %" PRId64
                        "; the lengths must be at least 0, and sum to the %" PRId64 " rows",
                        i, call->lengths[i], call->sizes[ROWS]);
        sum = size_add(sum, call->lengths[i]);
    }
    if (sum != call->sizes[ROWS])
        return FAIL(error, ORTHIC_INVALID,
                    "the lengths sum to %" PRId64 ", but %s has %" PRId64 " rows", sum,
                    roles[call->sources[ROWS]].name, call->sizes[ROWS]);
    return ORTHIC_OK;
}

static orthic_status read_options(const orthic_segment_options *given, orthic_segment_options *o,
                                  orthic_error *error) {
    *o = orthic_segment_defaults();
    TRY(options_read(o, sizeof *o, given, "options", error));
    if ((unsigned)o->strategy > ORTHIC_SEGMENTS_ONE_BY_ONE)
        return FAIL(error, ORTHIC_INVALID, "strategy is %d; use an orthic_segment_strategy",
                    (int)o->strategy);
    return ORTHIC_OK;
}

static orthic_status check(const orthic_context *context, segment_call *call, int64_t count,
                           unsigned needed, const orthic_segment_options *options,
                           orthic_error *error) {
    TRY(context_check(context, error));
    call->context = context;
    TRY(read_options(options, &call->options, error));
    if (count < 0 || (count > 0 && !call->lengths))
        return FAIL(error, ORTHIC_INVALID, "lengths must point at count = %" PRId64 " numbers",
                    count);
    for (int size = 0; size < SIZES; size++)
        call->sources[size] = TENSORS;
    call->sizes[COUNT] = count;
    TRY(check_tensors(call, needed, error));
    return check_lengths(call, error);
}

/* The last two axes. An axis of one element may have any stride, so it gets the handiest. */
static matrix matrix_of(const orthic_tensor *tensor) {
    const int last = tensor->rank - 1;
    return (matrix){.data = tensor->data,
                    .row = tensor->strides[last - 1],
                    .col = tensor->shape[last] == 1 ? 1 : tensor->strides[last],
                    .step = tensor->rank == 3 ? tensor->strides[0] : 0,
                    .dtype = tensor->dtype};
}

static matrix biases_of(const orthic_tensor *bias) {
    if (!bias)
        return (matrix){0};
    return (matrix){.data = bias->data,
                    .col = bias->strides[bias->rank - 1],
                    .step = bias->rank == 2 ? bias->strides[0] : 0,
                    .dtype = bias->dtype};
}

/* Narrower matrices do not repay the rounding of a segment's rows. */
enum { LEAST_ROUNDED_SIDE = 128 };

static operand_format arithmetic_for(const orthic_context *context, orthic_dtype dtype,
                                     int64_t side, const orthic_segment_options *options) {
    if (dtype == ORTHIC_BFLOAT16 && multiplies_bf16(context))
        return FORMAT_BF16;
    return options->allow_16_bit && side >= LEAST_ROUNDED_SIDE ? FORMAT_16_BITS : FORMAT_FLOAT32;
}

/* With rows of `right` on one side; the caller adds the rest. */
static segment_problem problem_of(const segment_call *call, int right) {
    return (segment_problem){
        .lengths = call->lengths,
        .count = call->sizes[COUNT],
        .k = call->sizes[K],
        .n = call->tensors[right]->shape[1],
        .right = matrix_of(call->tensors[right]),
        .strategy = call->options.strategy,
        .arithmetic = arithmetic_for(call->context, call->tensors[right]->dtype,
                                     min_i64(call->sizes[K], call->sizes[N]), &call->options),
        .epilogue = overwrite()};
}

/* `rows` is any tensor with a row for each of the segments'. */
static orthic_status run_all(orthic_context *context, const orthic_tensor *rows,
                             const segment_problem *problems, int count, orthic_error *error) {
    if (rows->device == ORTHIC_CUDA)
        return segments_multiply_on_gpu(context, rows->device_index, problems, count,
                                        rows->shape[0], error);
    for (const segment_problem *p = problems; p < problems + count; p++)
        TRY(segments_reserve(context, p->count, error));
    for (const segment_problem *p = problems; p < problems + count; p++)
        segments_multiply(context, p);
    return ORTHIC_OK;
}

orthic_status orthic_segment_matmul(orthic_context *context, const int64_t *lengths, int64_t count,
                                    const orthic_tensor *a, const orthic_tensor *b,
                                    const orthic_tensor *bias, const orthic_tensor *c,
                                    const orthic_segment_options *options, orthic_error *error) {
    segment_call call = {.lengths = lengths, .tensors = {[A] = a, [B] = b, [BIAS] = bias, [C] = c}};
    TRY(check(context, &call, count, 1 << A | 1 << B | 1 << C, options, error));
    segment_problem problem = problem_of(&call, C);
    problem.left = matrix_of(a), problem.stack = matrix_of(b),
    problem.bias = biases_of(call.tensors[BIAS]);
    return run_all(context, c, &problem, 1, error);
}

orthic_status orthic_packed_segments_create(orthic_context *context, const orthic_tensor *b,
                                            const orthic_segment_options *options,
                                            orthic_packed_segments **packed, orthic_error *error) {
    if (!packed)
        return FAIL(error, ORTHIC_INVALID, "packed is NULL; pass the address of a pointer");
    *packed = NULL;
    orthic_segment_options o;
    TRY(context_check(context, error));
    TRY(read_options(options, &o, error));
    TRY(tensor_check_any_dtype(b, "b", false, error));
    if (b->rank != roles[B].rank)
        return refuse_shape(b, B, error);
    const matmul_problem like = {
        .n = b->shape[2],
        .k = b->shape[1],
        .a = typed_rows(NULL, b->dtype, b->shape[1]),
        .b = matrix_of(b),
        .c = typed_rows(NULL, b->dtype, b->shape[2]),
        .arithmetic = arithmetic_for(context, b->dtype, min_i64(b->shape[1], b->shape[2]), &o)};
    const bool is_empty = tensor_count(b) == 0;
    const int64_t header = round_up(sizeof **packed, CACHE_LINE),
                  bytes =
                      size_add(header, is_empty ? 0 : packed_b_bytes(context, &like, b->shape[0]));
    orthic_packed_segments *made = memory_allocate(bytes);
    if (!made)
        return OUT_OF_MEMORY(error, bytes, "the packed segments");
    *made = (orthic_packed_segments){.plain = *b, .isa = context->isa, .extras = context->extras};
    made->plain.data = made, memset(made->plain.strides, 0, sizeof made->plain.strides);
    if (!is_empty)
        made->stack = pack_b_ahead(context, &like, b->shape[0], (char *)made + header);
    made->stack.layout.is_required = true;
    *packed = made;
    return ORTHIC_OK;
}

void orthic_packed_segments_destroy(orthic_packed_segments *packed) { free(packed); }

orthic_status orthic_segment_matmul_packed(orthic_context *context, const int64_t *lengths,
                                           int64_t count, const orthic_tensor *a,
                                           const orthic_packed_segments *b,
                                           const orthic_tensor *bias, const orthic_tensor *c,
                                           const orthic_segment_options *options,
                                           orthic_error *error) {
    if (!b)
        return FAIL(error, ORTHIC_INVALID, "b is NULL; see orthic_packed_segments_create");
    segment_call call = {.lengths = lengths,
                         .tensors = {[A] = a, [B] = &b->plain, [BIAS] = bias, [C] = c}};
    TRY(check(context, &call, count, 1 << A | 1 << B | 1 << C, options, error));
    if (b->isa != context->isa || b->extras != context->extras)
        return FAIL(error, ORTHIC_INVALID,
                    "b was packed for other instructions than this context's (%s); pack it again",
                    isa_name(context->isa));
    segment_problem problem = problem_of(&call, C);
    problem.left = matrix_of(a), problem.stack = matrix_of(&b->plain);
    problem.packed_stack = b->stack, problem.bias = biases_of(call.tensors[BIAS]);
    if (problem.left.col != 1 && tensor_count(a) > 0)
        return FAIL(error, ORTHIC_INVALID,
                    "a has strides %s; with a packed b it needs contiguous rows",
                    shape_to_text(2, a->strides).text);
    return run_all(context, c, &problem, 1, error);
}

/* The sums of dc's columns, as the weight gradient of an input that is always 1. */
static segment_problem bias_gradient(const segment_call *call) {
    static const float one = 1;
    static const double double_one = 1;
    static const uint16_t bfloat16_one = 0x3f80, float16_one = 0x3c00;
    const void *ones[] = {[ORTHIC_FLOAT32] = &one,
                          [ORTHIC_BFLOAT16] = &bfloat16_one,
                          [ORTHIC_FLOAT16] = &float16_one,
                          [ORTHIC_FLOAT64] = &double_one};
    segment_problem p = problem_of(call, DC);
    p.left = (matrix){.data = (void *)ones[p.right.dtype], .dtype = p.right.dtype}, p.k = 1,
    p.left_is_ones = true;
    p.stack = biases_of(call->tensors[DBIAS]), p.writes_stack = true;
    if (call->tensors[DBIAS]->rank == 1)
        p.lengths = &call->sizes[ROWS], p.count = 1;
    return p;
}

orthic_status orthic_segment_matmul_backward(orthic_context *context, const int64_t *lengths,
                                             int64_t count, const orthic_tensor *a,
                                             const orthic_tensor *b, const orthic_tensor *dc,
                                             const orthic_tensor *da, const orthic_tensor *db,
                                             const orthic_tensor *dbias,
                                             const orthic_segment_options *options,
                                             orthic_error *error) {
    const bool has_da = da && !tensor_is_absent(da), has_db = db && !tensor_is_absent(db);
    segment_call call = {
        .lengths = lengths,
        .tensors = {[A] = a, [B] = b, [DC] = dc, [DA] = da, [DB] = db, [DBIAS] = dbias}};
    TRY(check(context, &call, count, 1u << DC | (unsigned)has_db << A | (unsigned)has_da << B,
              options, error));
    segment_problem problems[3], *next = problems;
    if (has_da) {
        *next = problem_of(&call, DA);
        next->left = matrix_of(dc), next->k = call.sizes[N];
        next++->stack = transposed(matrix_of(b));
    }
    if (has_db) {
        *next = problem_of(&call, DC);
        next->left = matrix_of(a), next->stack = matrix_of(db);
        next++->writes_stack = true;
    }
    if (call.tensors[DBIAS])
        *next++ = bias_gradient(&call);
    return run_all(context, dc, problems, (int)(next - problems), error);
}
