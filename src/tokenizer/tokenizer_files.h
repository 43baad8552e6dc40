/* A tokenizer's files as text, to be parsed or handed on into a model's folder. */
#pragma once

#include "tokenizer/tokenizer_options.h"
#include "tokenizer/vocab_files.h"

#define TOKENIZER_FILE "tokenizer.json"

/* tokenizer.json, and the files that transformers keeps beside it. A checkpoint's checksum depends
 * on this order. */
enum {
    FILE_OF_TOKENIZER,
    FILE_OF_OPTIONS,
    FILE_OF_SPECIAL_TOKENS,
    FILE_OF_ADDED_TOKENS,
    FILE_OF_CHAT_TEMPLATE,
    FILE_OF_GENERATION,
    FILE_OF_PROCESSOR_TEMPLATE,
    TOKENIZER_FILE_COUNT
};
extern const char *const tokenizer_file_names[TOKENIZER_FILE_COUNT];

/* Start from {0}, which is no tokenizer. */
typedef struct {
    path_text path; /* of the first, for messages */
    byte_buffer texts[TOKENIZER_FILE_COUNT];
    bool follows_release_0_1; /* set after reading, for a run that must keep that release's ids */
} tokenizer_files;

static inline bool has_tokenizer(const tokenizer_files *files) {
    return files->texts[FILE_OF_TOKENIZER].data;
}

/* Whether the folder has a tokenizer.json, or a vocab.json and a merges.txt. */
bool tokenizer_is_in(const char *folder);
/* Whether it has a tokenizer.model, which cannot be read. */
bool tokenizer_model_is_in(const char *folder);

/* `path` is such a folder, or its tokenizer.json or vocab.json; a file of another name is read
 * alone. Replaces what `files` held. Free them after a failure too.
 *
 * The result needs no other file of that folder: vocab.json and merges.txt become a tokenizer.json,
 * and the options receive the class that config.json implies and any additional_chat_templates. */
orthic_status tokenizer_files_read(const char *path, tokenizer_files *files, orthic_error *error);
void tokenizer_files_free(tokenizer_files *files);

/* Free the copy after a failure too. */
orthic_status tokenizer_files_copy(const tokenizer_files *files, tokenizer_files *copy,
                                   orthic_error *error);

/* The files of a tokenizer whose ids are the bytes themselves. */
orthic_status tokenizer_files_of_bytes(tokenizer_files *files, orthic_error *error);

/* The files of a byte-level BPE, whose first special token ends a text. */
orthic_status tokenizer_files_of_merges(const learned_vocabulary *learned, tokenizer_files *files,
                                        orthic_error *error);

/* The tokenizer with its options applied. Free `documents` after a failure too. */
orthic_status tokenizer_files_parse(const tokenizer_files *files, tokenizer_documents *documents,
                                    orthic_error *error);

/* Makes transformers take the tokenizer as it is written, whatever the architecture beside it.
 * `end_of_text` is the `text` of an added token, or NULL. */
orthic_status tokenizer_files_detach(tokenizer_files *files, const char *end_of_text,
                                     orthic_error *error);

/* Beside a config.json of the type qwen2, transformers takes Qwen2's class in the place of any
 * other, unless the options have an auto_map. They get an empty one if that class would change the
 * ids. */
orthic_status tokenizer_files_keep_class(tokenizer_files *files, const char *model_type,
                                         orthic_error *error);

/* Refuses two tokenizers whose tokens have different ids. */
orthic_status tokenizer_files_check_same(const tokenizer_files *a, const tokenizer_files *b,
                                         orthic_error *error);

orthic_status tokenizer_files_write(const tokenizer_files *files, const char *folder,
                                    orthic_error *error);
