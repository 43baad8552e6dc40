/* Traces the command, and kills it just before one of the system calls that change the disk. Other
 * moments leave the same files as one of these. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "support/writing_commands.h"

#ifdef __linux__
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

static bool is_about_to_change_disk(pid_t child) {
    struct __ptrace_syscall_info info;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info) <= 0 ||
        info.op != PTRACE_SYSCALL_INFO_ENTRY)
        return false;
    switch (info.entry.nr) {
    case SYS_write: return info.entry.args[0] > STDERR_FILENO;
    case SYS_openat: return info.entry.args[2] & O_CREAT;
#ifdef SYS_rename /* newer architectures have only the calls below */
    case SYS_rename:
    case SYS_link:
    case SYS_unlink:
    case SYS_mkdir:
    case SYS_rmdir:
#endif
    case SYS_renameat:
    case SYS_linkat:
    case SYS_unlinkat:
    case SYS_mkdirat: return true;
    default: return false;
    }
}

/* The child is stopped at the start of a shell, which becomes the command. */
static pid_t start_traced(const char *arguments) {
    char line[1024];
    int status;
    snprintf(line, sizeof line, "exec 2>&1 " COMMAND_PATH " %s", arguments);
    const pid_t child = fork();
    if (child == 0) {
        setenv("ASAN_OPTIONS", "detect_leaks=0", true); /* that check needs ptrace itself */
        dup2(open("traced.log", O_WRONLY | O_CREAT | O_TRUNC, 0666), STDOUT_FILENO);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            execl("/bin/sh", "sh", "-c", line, (char *)NULL);
        _exit(127);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    if (!WIFSTOPPED(status)) {
        puts("skipped: this process may not trace its children");
        skip();
    }
    const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
    assert_int_equal(ptrace(PTRACE_SETOPTIONS, child, NULL, options), 0);
    return child;
}

/* Allows so many changes, and returns how many the command made. */
static int run_until(const char *arguments, int allowed) {
    const pid_t child = start_traced(arguments);
    for (int changes = 0, status;;) {
        ptrace(PTRACE_SYSCALL, child, NULL, NULL);
        assert_int_equal(waitpid(child, &status, 0), child);
        if (!WIFSTOPPED(status)) {
            assert_int_equal(status, 0);
            return changes;
        }
        if (is_about_to_change_disk(child) && changes++ == allowed) {
            assert_true(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
            return allowed;
        }
    }
}

/* The quick version takes the last changes, which put the result in place, and some others. */
static bool is_chosen(int change, int changes) {
    enum { LAST = 10, OTHERS = 4 };
    return change >= changes - trials(LAST, changes) ||
           random_bits(14, (uint64_t)change) % (uint64_t)changes < OTHERS;
}

TEST(after_any_kill_no_result_is_broken_and_the_same_command_finishes) {
    enter_folder_with_adapter();
    for (int i = 0; i < COUNT_OF(writing_commands); i++) {
        const writing_command *command = &writing_commands[i];
        record_older_and_whole(command);
        restore_older();
        const int changes = run_until(command->line, INT32_MAX);
        int kills = 0;
        assert_true(changes >= 4);
        for (int change = 0; change < changes; change++) {
            if (!is_chosen(change, changes))
                continue;
            restore_older();
            assert_int_equal(run_until(command->line, change), change);
            assert_holds(command, change, command->is_intact);
            assert_recovers(command, change);
            kills++;
        }
        printf("%s: killed before %d of its %d changes\n", command->name, kills, changes);
    }
}

TEST(a_run_may_be_killed_again_while_it_recovers) {
    enter_folder_with_adapter();
    uint64_t kills = 0;
    for (const writing_command *command = writing_commands; command < writing_commands + LORA_RUNS;
         command++) {
        record_older_and_whole(command);
        restore_older();
        const uint64_t changes = (uint64_t)run_until(command->line, INT32_MAX);
        for (int trial = 0; trial < trials(1, 15); trial++) {
            restore_older();
            for (int round = 0; round < 4; round++) {
                const int allowed = (int)(random_bits(15, kills++) % (1 + (changes >> round)));
                run_until(command->line, allowed);
                assert_holds(command, trial, command->is_intact);
            }
            assert_recovers(command, trial);
        }
    }
}
#else
TEST(after_any_kill_no_result_is_broken_and_the_same_command_finishes) {
    puts("skipped: it needs Linux's ptrace");
    skip();
}
#endif
