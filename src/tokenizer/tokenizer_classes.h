/* transformers' classes of tokenizers. Most take only the vocabulary, the merges and the template
 * from a tokenizer.json, and put their own steps around them. */
#pragma once

#include "files/document.h"

#define GENERIC_CLASS "PreTrainedTokenizerFast"
#define GPT2_CLASS "GPT2Tokenizer"
#define QWEN2_CLASS "Qwen2Tokenizer"

/* The pattern of Qwen2 and Llama 3, which differ in their digits. */
#define WORDS_WITH(digits)                                               \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define SPACE_MARK "\xe2\x96\x81" /* U+2581, SentencePiece's space */

typedef enum {
    CLASS_GENERIC, /* takes the file as it is */
    CLASS_GPT2,
    CLASS_QWEN2,
    CLASS_GPT_NEOX,
    CLASS_GEMMA,
    CLASS_LLAMA,
    CLASS_UNKNOWN
} tokenizer_class;

tokenizer_class class_named(const json_t *name);

/* The class that AutoTokenizer takes beside that config.json, where it is not the one that the
 * options name; or NULL. `config` may be NULL. */
const char *class_of_config(const json_t *config, const json_t *options);

bool options_have_auto_map(const json_t *options);

/* The default of a key such as eos_token, or NULL. */
const char *class_token(tokenizer_class kind, const char *key);

/* For the classes from CLASS_QWEN2 to CLASS_LLAMA. Replaces the parts of `tokenizer` that differ
 * from the class's, and sets `differs` if there were any. Returns nonzero without memory. */
int class_apply_steps(tokenizer_class kind, const json_t *options, json_t *tokenizer,
                      bool *differs);
