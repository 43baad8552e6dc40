#include <math.h>

#include "base/random.h"
#include "support/arrays.h"

TEST(normal_draws_have_the_right_moments_and_depend_on_their_index_alone) {
    enum { COUNT = 200000 };
    const uint64_t key = random_key(1, RANDOM_INIT, 0);
    float *all = filled_floats(COUNT, NAN), *part = filled_floats(100, NAN);
    random_normal(key, 0, COUNT, 2, all);
    random_normal(key, 777, 100, 2, part);
    assert_same_bits(part, all + 777, 100);
    static const double moments[] = {0, 1, 0, 3};
    for (int power = 1; power <= 4; power++) {
        double mean = 0;
        for (int i = 0; i < COUNT; i++)
            mean += pow(all[i] / 2, power) / COUNT;
        assert_near(mean, moments[power - 1], 0.01 * power * power);
    }
}

TEST(a_shuffle_is_a_permutation_that_moves_things) {
    for (int64_t count = 1; count < 5000; count = count * 3 + 1) {
        bool *seen = guarded_bytes(count);
        int64_t same = 0;
        for (int64_t i = 0; i < count; i++) {
            const int64_t to = random_shuffle(7, count, i);
            assert_true(to >= 0 && to < count && !seen[to]);
            seen[to] = true;
            same += to == i || to == random_shuffle(8, count, i);
        }
        assert_true(same < 10);
    }
}
