/* Each reader of users' files, as a function of bytes. They use files in the working directory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    bool (*accepts)(const char *bytes, size_t count);
    const char *seeds; /* a pattern for files that it accepts, from the source's folder */
} fuzzed_reader;

enum { READER_COUNT = 16 };
extern const fuzzed_reader fuzzed_readers[READER_COUNT];
