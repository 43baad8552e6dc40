/* What the tests of abuse share. */
#pragma once

#include <stdlib.h>
#include <sys/resource.h>

#include "support/folders.h"

/* `make abuse` asks for the larger number of trials. */
static inline int trials(int quick, int thorough) {
    return getenv("ORTHIC_THOROUGH") ? thorough : quick;
}

static inline double processor_seconds(const struct rusage *usage) {
    return (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) +
           (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1e6;
}

/* A shell's command, which must succeed. */
static inline void shell(const char *line) {
    assert_int_equal(system(line), 0); // NOLINT(bugprone-command-processor): the tests' own words
}

/* Both runs have the same weights, and the same metrics apart from times and memory. */
#define assert_same_runs(a, b)                                                                    \
    shell("for name in model adapter_model; do [ ! -e " b "/$name.safetensors ] || "              \
          "{ cmp " a "/$name.safetensors " b                                                      \
          "/$name.safetensors && same=1; }; done; [ $same ] && "                                  \
          "for run in " a " " b "; do "                                                           \
          "sed -E 's/\"(elapsed|tps|memory_gib)\": [^,]*//g' $run/metrics.jsonl > $run.metrics; " \
          "done && cmp " a ".metrics " b ".metrics")
