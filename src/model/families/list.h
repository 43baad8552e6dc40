/* The model families. Each line names the `NAME_family` of a file in this folder, and makes NAME a
 * value of the setting `arch`. */
#pragma once

// clang-format off
#define FOR_EACH_FAMILY(DO) \
    DO(dion) \
    DO(llama) \
    DO(gpt2) \
    DO(mistral) \
    DO(qwen2) \
    DO(qwen3) \
    DO(smollm3) \
    DO(gemma3_text) \
    DO(qwen3_moe) \
    DO(olmoe) \
    DO(orthic)
// clang-format on
