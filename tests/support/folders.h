/* Files for tests, under temporary folders that go when the program ends. */
#pragma once

#include "support/arrays.h"

/* Makes a new empty folder the working directory. */
void enter_fresh_folder(void);

/* Both make the folders on the way. */
void write_bytes(const char *path, const void *bytes, size_t count);
void write_text(const char *path, const char *text);

/* The whole file and a closing zero, as a guarded array. `count` may be NULL. */
char *read_bytes(const char *path, size_t *count);
static inline char *read_text(const char *path) { return read_bytes(path, NULL); }

bool exists(const char *path);
bool same_contents(const char *path, const char *other);
void flip_byte(const char *path, long offset_from_end);

/* Sentences from a few words: quick to learn, and never the same twice. */
void write_corpus(const char *path, size_t bytes);

/* A shard of 2- or 4-byte tokens, where token i is i % modulus. */
void write_shard(const char *path, int token_bytes, int32_t count, int32_t modulus);
