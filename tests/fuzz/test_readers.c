/* A quick, seeded part of what `make fuzz` does. The sanitizers' build gives it its teeth. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "fuzz/readers.h"
#include "support/folders.h"

enum { MUTANTS = 300, ROOM = 64 };

static size_t draw(size_t below) {
    static uint64_t drawn;
    return random_bits(11, drawn++) % below;
}

/* Half of the changes fall near the start, where the headers are. */
static size_t mutate(char *bytes, size_t count) {
    static const char *const words[] = {
        "-1",         "0",    "1e308", "-1e308", "99999999999999999999",
        "2147483648", "null", "[]",    "{}",     "\"\"",
        "\xff\xfe",   "\n",   "*a",    "\\u0000"};
    const size_t at = draw(draw(2) && count > 400 ? 400 : count), kind = draw(8);
    if (kind == 0)
        return at;
    if (kind < 3) {
        bytes[at] = (char)draw(256);
        return count;
    }
    const char *word = words[draw(COUNT_OF(words))];
    const size_t first = at + strcspn(bytes + at, "0123456789"),
                 end = first + strspn(bytes + first, "0123456789."), length = strlen(word);
    memmove(bytes + first + length, bytes + end, count - end + 1);
    // NOLINTNEXTLINE(bugprone-not-null-terminated-result): it is a part
    memcpy(bytes + first, word, length);
    return count + length - (end - first);
}

TEST(every_reader_takes_its_seeds_and_survives_their_mutants) {
    enter_fresh_folder();
    for (const fuzzed_reader *r = fuzzed_readers; r < fuzzed_readers + READER_COUNT; r++) {
        char pattern[1024];
        glob_t seeds;
        int refused = 0;
        snprintf(pattern, sizeof pattern, SOURCE_FOLDER "/%s", r->seeds);
        assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &seeds), 0);
        for (size_t i = 0; i < seeds.gl_pathc + MUTANTS; i++) {
            size_t count;
            const char *seed = read_bytes(seeds.gl_pathv[i % seeds.gl_pathc], &count);
            char *bytes = memcpy(guarded_bytes((int64_t)count + ROOM), seed, count + 1);
            if (i >= seeds.gl_pathc)
                refused += !r->accepts(bytes, mutate(bytes, count));
            else if (!r->accepts(bytes, count))
                fail_msg("%s refuses %s", r->name, seeds.gl_pathv[i]);
            release_arrays();
        }
        globfree(&seeds);
        assert_true(refused > 0);
    }
}
