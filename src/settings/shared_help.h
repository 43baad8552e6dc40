/* The help and the choices of those keys that other commands have as flags. */
#pragma once

#define TEXT_FIELD_HELP                                                                          \
    "The key or column of each row's document, or a path to it such as meta.text. CSV is plain " \
    "text unless this is given."
#define SKIP_BAD_ROWS_HELP "Skip and count broken rows, in place of refusing the data."
#define PROMPT_FIELD_HELP "The column that holds the user's message; needs completion_field."
#define COMPLETION_FIELD_HELP "The column that holds the answer to learn."
#define SYSTEM_PROMPT_HELP "A system message for each conversation that has none."
#define BASE_HELP "The folder of an adapter's base model, if that is not where the adapter says."

/* In the order of precision_kind. Training has further ones. */
#define INFERENCE_PRECISIONS "fp32, bf16, int16, int8, auto"
#define PRECISION_SYNONYMS "float32, fp32, bfloat16, bf16"
