/* The model families. Each line names the `NAME_family` of a file in this folder, and gives the
 * setting `arch` that word. */
#pragma once

// clang-format off
#define FOR_EACH_FAMILY(DO) \
    DO(dion) \
    DO(llama) \
    DO(gpt2)
// clang-format on
