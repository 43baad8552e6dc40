#include "support/parameters.h"

/* On 16 threads, each matrix but the last is large enough to get a team. */
TEST(teams_give_the_bits_of_one_thread) {
    static const int64_t shapes[][2] = {{400, 160}, {160, 300}, {170, 170}, {9, 9}};
    orthic_context *many = context_in_domains(16, 8);
    FOR_EACH_ALGORITHM (id) {
        orthic_optimizer_options o = orthic_optimizer_defaults(id);
        o.fraction = 0.9;
        orthic_parameter shared[COUNT_OF(shapes)], alone[COUNT_OF(shapes)];
        for (int i = 0; i < COUNT_OF(shapes); i++) {
            shared[i] = random_parameter(&o, shapes[i][0], shapes[i][1]);
            alone[i] = copied_parameter(&shared[i]);
        }
        assert_ok(orthic_optimizer_step(many, shared, COUNT_OF(shapes), 1, NULL, &error));
        assert_ok(orthic_optimizer_step(single, alone, COUNT_OF(shapes), 1, NULL, &error));
        for (int i = 0; i < COUNT_OF(shapes); i++)
            assert_same_bits(shared[i].weight.data, alone[i].weight.data,
                             shapes[i][0] * shapes[i][1]);
        release_arrays();
    }
    orthic_context_destroy(many);
}
