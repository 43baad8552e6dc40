#include <math.h>

#include "base/select.h"
#include "support/harness.h"

TEST(the_largest_are_listed_in_order_and_ties_go_to_the_earlier) {
    float heap[4];
    int32_t places[4];
    select_largest((float[]){2, 1, 2, 2, 0, 7, 3}, 7, 4, heap, places);
    assert_memory_equal(places, ((int32_t[]){0, 2, 5, 6}), sizeof places);
    select_largest((float[]){NAN, 1, NAN, NAN, NAN}, 5, 4, heap, places);
    assert_memory_equal(places, ((int32_t[]){1, 2, 3, 4}), sizeof places);
}
