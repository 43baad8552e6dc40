/* A tokenizer's files as text, to be parsed or handed on into a model's folder. */
#pragma once

#include "files/document.h"

#define TOKENIZER_FILE "tokenizer.json"

/* The others are those that transformers keeps beside it. */
enum { FILE_OF_TOKENIZER, FILE_OF_OPTIONS, FILE_OF_GENERATION = 5, TOKENIZER_FILE_COUNT };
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

/* `path` is a folder with a tokenizer.json, or such a file; under another name it is read alone.
 * Replaces what `files` held. Free them after a failure too. */
orthic_status tokenizer_files_read(const char *path, tokenizer_files *files, orthic_error *error);
void tokenizer_files_free(tokenizer_files *files);

/* Those of a tokenizer whose ids are the bytes themselves. */
orthic_status tokenizer_files_of_bytes(tokenizer_files *files, orthic_error *error);

/* Makes transformers take the tokenizer as it is written, whatever the architecture beside it.
 * `end_of_text` may be NULL. */
orthic_status tokenizer_files_detach(tokenizer_files *files, const char *end_of_text,
                                     orthic_error *error);

/* The options in tokenizer_config.json: a new reference, to an empty object if there are none. */
orthic_status tokenizer_files_options(const tokenizer_files *files, json_t **options,
                                      orthic_error *error);

/* Refuses two tokenizers whose tokens have different ids. */
orthic_status tokenizer_files_check_same(const tokenizer_files *a, const tokenizer_files *b,
                                         orthic_error *error);

orthic_status tokenizer_files_write(const tokenizer_files *files, const char *folder,
                                    orthic_error *error);
