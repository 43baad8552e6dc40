#include "support/command.h"

#include <regex.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t start_command(const char *arguments) { return start_program(COMMAND_PATH, arguments); }

pid_t start_program(const char *program, const char *arguments) {
    char line[8192];
    snprintf(line, sizeof line, "exec >stdout.log 2>stderr.log '%s' %s", program, arguments);
    const pid_t child = fork();
    if (child == 0) {
        execl("/bin/sh", "sh", "-c", line, (char *)NULL);
        _exit(127);
    }
    assert_true(child > 0);
    return child;
}

outcome finish_command(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return (outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
                     read_text("stdout.log"), read_text("stderr.log")};
}

const char *output_of(const char *arguments) {
    const outcome done = run_command(arguments);
    if (done.code != 0)
        fail_msg("orthic %s gave %d: %s", arguments, done.code, done.err);
    return done.out;
}

void assert_refused(const char *arguments, int code, const char *words) {
    const outcome done = run_command(arguments);
    assert_contains(done.err, words);
    assert_matches(done.err, "^orthic: [^\n]*\n$");
    assert_string_equal(done.out, "");
    assert_int_equal(done.code, code);
}

void wait_for_file(const char *path) {
    for (int waits = 0; !exists(path); waits++) {
        if (waits == 60000)
            fail_msg("%s did not appear", path);
        usleep(1000);
    }
}

void assert_matches(const char *text, const char *extended_pattern) {
    regex_t pattern;
    assert_int_equal(regcomp(&pattern, extended_pattern, REG_EXTENDED | REG_NOSUB), 0);
    const int result = regexec(&pattern, text, 0, NULL, 0);
    regfree(&pattern);
    if (result != 0)
        fail_msg("/%s/ does not match: %s", extended_pattern, text);
}
