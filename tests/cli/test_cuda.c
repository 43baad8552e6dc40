#include <stdlib.h>

#include "support/command.h"

#define SEGMENTS "bench segment-mm --device cuda --segments 5 --rows 4 --width 8"

TEST(info_and_the_benchmarks_find_a_gpu_or_say_why_not) {
    enter_fresh_folder();
    setenv("ORTHIC_CUDA_DRIVER", STAND_IN_PATH, 1), setenv("ORTHIC_CUBLAS", STAND_IN_PATH, 1);
    assert_contains(output_of("info"),
                    "cuBLAS 12.9 with grouped products\ncuda:0: Stand-in 0\ncuda:1:");
    assert_matches(output_of(SEGMENTS " --dtype bfloat16"), "on Stand-in 0;.*\n +5 +4 +8 ");
    assert_matches(output_of("bench newton-schulz --device cuda --m 8 --n 24 --dtype float16"),
                   "Stand-in 0;.*\n +8 +24 ");
    setenv("ORTHIC_CUDA_DRIVER", "./none.so", 1);
    assert_contains(output_of("info"), "CUDA: none (NVIDIA's driver cannot be loaded");
    assert_refused(SEGMENTS, 1, "NVIDIA's driver cannot be loaded");
}
