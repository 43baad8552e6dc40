/* libFuzzer's way in. FUZZED_READER names the reader; without it, all are listed with their seeds.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/readers.h"

static const fuzzed_reader *chosen;

// NOLINTBEGIN(misc-use-internal-linkage): libFuzzer looks for these
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    const char *name = getenv("FUZZED_READER");
    for (const fuzzed_reader *r = fuzzed_readers; r < fuzzed_readers + READER_COUNT; r++) {
        if (!name)
            printf("%s %s\n", r->name, r->seeds);
        else if (strcmp(name, r->name) == 0)
            chosen = r;
    }
    if (!chosen)
        exit(name != NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    chosen->accepts((const char *)bytes, count);
    return 0;
}
// NOLINTEND(misc-use-internal-linkage)
