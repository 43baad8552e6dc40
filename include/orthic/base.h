/* Orthic: errors, contexts and tensor views.
 *
 * Conventions of the whole API:
 * - A function that can fail returns a status and, if `error` is not NULL, says why there.
 *   The libraries never print, exit or abort.
 * - An options struct comes from its `_defaults` function, which records the struct's size, so a
 *   program keeps working when a later release adds fields.
 * - The caller owns every buffer. No pointer is kept after a call returns.
 */
#ifndef ORTHIC_BASE_H
#define ORTHIC_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ORTHIC_API __attribute__((visibility("default")))
#define ORTHIC_VERSION "0.2.0"

/* The version of the library that is loaded; ORTHIC_VERSION is that of the headers. */
ORTHIC_API const char *orthic_version(void);

typedef enum {
    ORTHIC_OK = 0,
    ORTHIC_INVALID = 1,     /* a wrong argument or setting */
    ORTHIC_NO_MEMORY = 2,   /* an allocation failed, or would */
    ORTHIC_NOT_FINITE = 3,  /* NaN or infinity where a number is needed */
    ORTHIC_IO = 4,          /* the system refused a read or a write */
    ORTHIC_BAD_DATA = 5,    /* a file is damaged or not what it should be */
    ORTHIC_BUSY = 6,        /* another process holds the folder */
    ORTHIC_INTERRUPTED = 7, /* a callback asked to stop */
    ORTHIC_DEVICE = 8,      /* a GPU or its libraries are missing, or failed */
} orthic_status;

/* Written only by a call that fails. */
typedef struct {
    orthic_status status;
    char message[1020]; /* one line: the cause and, where there is one, the fix */
} orthic_error;

/* Threads, an instruction set and scratch memory. One call at a time may use a context;
 * separate contexts work side by side. */
typedef struct orthic_context orthic_context;

typedef struct {
    size_t struct_size;
    int32_t threads; /* 0: OMP_NUM_THREADS, or else the physical cores that the process may use */
    const char *isa; /* "scalar", "avx2", "avx512" or "neon"; NULL: ORTHIC_ISA, or else the best */
} orthic_context_options;

static inline orthic_context_options orthic_context_defaults(void) {
    orthic_context_options options = {sizeof options, 0, NULL};
    return options;
}

/* `options` may be NULL. Release the result with orthic_context_destroy, which accepts NULL. */
ORTHIC_API orthic_status orthic_context_create(const orthic_context_options *options,
                                               orthic_context **context, orthic_error *error);
ORTHIC_API void orthic_context_destroy(orthic_context *context);
ORTHIC_API int32_t orthic_context_threads(const orthic_context *context);
ORTHIC_API const char *orthic_context_isa(const orthic_context *context);

typedef enum {
    ORTHIC_FLOAT32 = 0,
    ORTHIC_BFLOAT16 = 1,
    ORTHIC_FLOAT16 = 2,
    ORTHIC_FLOAT64 = 3,     /* only where a function names it */
    ORTHIC_FLOAT8_E4M3 = 4, /* these two only in float8.h */
    ORTHIC_FLOAT8_E5M2 = 5,
} orthic_dtype;
typedef enum {
    ORTHIC_CPU = 0,
    ORTHIC_CUDA = 1, /* only where cuda.h says */
} orthic_device;

#define ORTHIC_MAX_RANK 8

/* A view of the caller's memory. A view that is all zeros stands for "no tensor". */
typedef struct {
    void *data;
    orthic_dtype dtype;
    orthic_device device;
    int32_t device_index;
    int32_t rank;
    int64_t shape[ORTHIC_MAX_RANK];
    int64_t strides[ORTHIC_MAX_RANK]; /* in elements, not negative */
} orthic_tensor;

/* Row-major views. A rank or a shape that is out of range is reported where the view is used. */
ORTHIC_API orthic_tensor orthic_dense(void *data, orthic_dtype dtype, int32_t rank,
                                      const int64_t *shape);
ORTHIC_API orthic_tensor orthic_matrix(float *data, int64_t rows, int64_t cols);

/* The same memory with the last two axes exchanged. */
ORTHIC_API orthic_tensor orthic_transposed(orthic_tensor tensor);

#ifdef __cplusplus
}
#endif
#endif
