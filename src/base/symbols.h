/* Fills a struct of function pointers from a library that is loaded at run time. */
#pragma once

#include <dlfcn.h>
#include <string.h>

typedef struct {
    const char *name;
    size_t offset; /* of its pointer in the struct */
} symbol;

/* Returns the name of a missing symbol, or NULL. */
static inline const char *find_symbols(void *handle, const symbol *symbols, int count, void *api) {
    for (const symbol *s = symbols; s < symbols + count; s++) {
        void *address = dlsym(handle, s->name);
        if (!address)
            return s->name;
        memcpy((char *)api + s->offset, (const void *)&address, sizeof address);
    }
    return NULL;
}
