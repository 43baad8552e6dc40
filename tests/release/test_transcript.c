/* Each line of shell in the release's transcript must print what it printed then. The lines
 * evaluate, sample and lengthen the stored runs, and show what each flag and key means. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "release/stored.h"

/* Relative, for numbers with a point. A validation loss is printed with five digits. */
#define TOLERANCE 6e-5

static bool agree(const char *got, const char *expected) {
    while (*got && *expected) {
        char *got_end, *expected_end;
        if (isdigit((unsigned char)*got) && expected[strspn(expected, "0123456789")] == '.' &&
            *expected != '.') {
            const double a = strtod(got, &got_end), b = strtod(expected, &expected_end);
            if (!(fabs(a - b) <= TOLERANCE * b))
                return false;
            got = got_end, expected = expected_end;
        } else if (*got++ != *expected++) {
            return false;
        }
    }
    return *got == *expected;
}

static bool replays(const char *line, const char *expected) {
    write_text("line.sh", text_of("PATH=$(dirname '" COMMAND_PATH "'):$PATH\n%s\n", line));
    const outcome done = finish_command(start_program("/bin/sh", "line.sh"));
    if (done.code == 0 && agree(done.out, expected))
        return true;
    fprintf(stderr, "$ %s\ngave status %d and\n%s%sbut the release printed\n%s\n", line, done.code,
            done.out, done.err, expected);
    return false;
}

TEST(the_command_prints_what_the_release_printed) {
    enter_stored_folder();
    int failures = 0;
    for (const char *line = read_text(RELEASE "transcript.txt"), *next; *line; line = next) {
        const char *end = strchr(line, '\n');
        next = strstr(end, "\n$ ") ? strstr(end, "\n$ ") + 1 : strchr(end, '\0');
        failures += !replays(text_of("%.*s", (int)(end - line - 2), line + 2),
                             text_of("%.*s", (int)(next - end - 1), end + 1));
    }
    assert_int_equal(failures, 0);
}
