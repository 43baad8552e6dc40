#include "base/select.h"

#include <math.h>
#include <stdlib.h>

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void sort_doubles(double *values, size_t count) { qsort(values, count, sizeof *values, ascending); }

/* Restores a heap with its smallest value on top, of which only heap[at] is out of place. */
static void sift_down(float *heap, int64_t count, int64_t at) {
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[at] <= heap[child])
            return;
        const float held = heap[at];
        heap[at] = heap[child], heap[child] = held;
    }
}

float kth_largest(const float *values, int64_t count, int64_t k, float *heap) {
    for (int64_t i = 0; i < k; i++)
        heap[i] = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        if (values[i] > heap[0]) {
            heap[0] = values[i];
            sift_down(heap, k, 0);
        }
    return heap[0];
}

void select_largest(const float *values, int64_t count, int64_t k, float *heap, int32_t *places) {
    const float least = kth_largest(values, count, k, heap);
    int64_t ties = 0, taken = 0;
    for (int64_t i = 0; i < k; i++)
        ties += heap[i] == least;
    for (int32_t i = 0; taken < k; i++) /* the last test fills the list even if values are NaN */
        if (values[i] > least || (values[i] == least && ties-- > 0) || count - i == k - taken)
            places[taken++] = i;
}
