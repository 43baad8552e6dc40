#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "support/abuse.h"
#include "support/command.h"

#define RUN                                                                                      \
    "train " SMALL_RUN " --checkpoint_freq 2 --log_every 1 --val_loss_every 3 --warmup_ratio 0 " \
    "--mixed_precision true"

static useconds_t draw(int below) {
    static uint64_t drawn;
    return (useconds_t)(random_bits(12, drawn++) % (uint64_t)below);
}

/* A file that is replaced counts as changed. */
static int64_t mark_of(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 ? info.st_size + (int64_t)info.st_ino : 0;
}

static void await_changes(pid_t child, int changes) {
    siginfo_t ended = {0};
    for (int64_t seen = mark_of("run/metrics.jsonl"); changes > 0 && ended.si_pid == 0;
         usleep(50)) {
        const int64_t now = mark_of("run/metrics.jsonl");
        changes -= now != seen, seen = now;
        waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT);
    }
}

/* The run is made longer whenever it ends, so kills also fall into its last save and its archive.
 */
TEST(every_kill_is_resumed_to_the_same_bits_and_metrics) {
    enter_fresh_folder();
    write_corpus("text.txt", 6000);
    char line[512];
    int kills = 0, inside_saves = 0;
    for (int steps = 12; kills < trials(40, 200); steps += 12) {
        snprintf(line, sizeof line, RUN " --num_iterations %d --out whole", steps);
        output_of(line);
        snprintf(line, sizeof line, RUN " --num_iterations %d --out run", steps);
        for (outcome done = {-SIGKILL}; done.code != 0; kills += done.code != 0) {
            const pid_t child = start_command(line);
            const int changes = (int)draw(7);
            await_changes(child, changes);
            usleep(draw(changes ? 3000 : 8000));
            kill(child, SIGKILL);
            done = finish_command(child);
            if (done.code != 0 && done.code != -SIGKILL)
                fail_msg("after %d kills: %s", kills, done.err);
            inside_saves +=
                exists("run/checkpoints/.partial") || exists("run/model.safetensors.partial");
            release_arrays();
        }
        assert_same_runs("run", "whole");
    }
    printf("%d kills, %d inside a save\n", kills, inside_saves);
    assert_true(inside_saves > 0);
}
