#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/random.h"
#include "support/runs.h"
#include "support/writing_commands.h"

#define STORED SOURCE_FOLDER "/tests/data/version-1/"
#define RUN \
    "train " SMALL_RUN " --warmup_ratio 0 --warmdown_ratio 0 --checkpoint_freq 2 --log_every 1"

#define ROOMY "size=4m,nr_inodes=1000"

/* Makes `folder` a file system of this process and its children, or changes it. */
static void mount_disk(const char *folder, const char *size, bool is_new, bool is_read_only) {
#ifdef __linux__
    if ((!is_new ||
         (unshare(CLONE_NEWNS) == 0 && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0)) &&
        mount("none", folder, "tmpfs", (is_new ? 0 : MS_REMOUNT) | (is_read_only ? MS_RDONLY : 0),
              size) == 0)
        return;
    assert_true(is_new);
#endif
    puts("skipped: this process may not mount a file system");
    skip();
}

TEST(a_full_or_read_only_disk_is_named_and_harms_nothing) {
    enter_folder_with_text();
    shell("mkdir disk");
    mount_disk("disk", ROOMY, true, false);
    output_of(RUN " --out whole --num_iterations 4");
    output_of("train --out whole --num_iterations 8");
    int failures = 0;
    for (int room = 0; room < 200; room += trials(24, 4)) {
        char line[256];
        shell("rm -rf disk/* run");
        output_of(RUN " --out disk/run --num_iterations 4");
        snprintf(line, sizeof line,
                 "head -c %dk /dev/zero > disk/room; cat /dev/zero > disk/rest 2> /dev/null; rm "
                 "disk/room",
                 room);
        shell(line);
        const outcome full = run_command("train --out disk/run --num_iterations 8");
        assert_true(full.code == 0 ||
                    (full.code == 1 && strstr(full.err, "No space left on device")));
        failures += full.code;
        output_of("eval disk/run --data text.txt");
        shell("rm disk/rest");
        output_of("train --out disk/run --num_iterations 8");
        shell("cp -r disk/run run");
        assert_same_runs("run", "whole");
    }
    assert_true(failures > 2);
    mount_disk("disk", ROOMY, false, true);
    assert_refused("train --out disk/run --num_iterations 12", 1, "Read-only file system");
    assert_contains(run_command(RUN " --out disk/new").err, "disk/new: Read-only file system");
    output_of("eval disk/run --data text.txt");
    shell("umount disk");
}

/* Leaves room in `out` for so many more pages, or else for so many more files. */
static void leave_room(bool of_files, int room) {
    struct statvfs disk;
    char size[64];
    assert_int_equal(statvfs("out", &disk), 0);
    if (of_files)
        snprintf(size, sizeof size, "nr_inodes=%d", (int)(disk.f_files - disk.f_ffree) + room);
    else /* a size of 0 would be no limit */
        snprintf(size, sizeof size, "nr_blocks=%d",
                 (int)max_i64(1, (int64_t)(disk.f_blocks - disk.f_bfree) + room));
    mount_disk("out", size, false, false);
}

/* With more and more room, until the command succeeds. Returns how often it failed. */
static int fill_disk_during(const writing_command *command, bool of_files) {
    for (int room = 0, failures = 0;; room += trials(1 + room / 2, 1), failures++) {
        restore_older();
        leave_room(of_files, room);
        const outcome full = run_command(command->line);
        mount_disk("out", ROOMY, false, false);
        if (full.code == 0) {
            assert_is_whole(command, room);
            return failures;
        }
        assert_contains(full.err, "No space left on device");
        assert_int_equal(full.code, 1);
        assert_holds(command, room, command->is_intact);
        if (!exists("whole/run")) /* only a run has progress to keep */
            assert_holds(command, room, "rmdir out/a 2> /dev/null; diff -r older out");
        assert_recovers(command, room);
    }
}

TEST(a_disk_may_fill_up_at_any_stage_of_a_lora_run_an_export_or_a_tokenizer) {
    enter_folder_with_adapter();
    mount_disk("out", ROOMY, true, false);
    for (int i = 0; i < COUNT_OF(writing_commands); i++) {
        const writing_command *command = &writing_commands[i];
        record_older_and_whole(command);
        const int for_pages = fill_disk_during(command, false),
                  for_files = fill_disk_during(command, true);
        printf("%s: failed %d times for pages, and %d times for files\n", command->name, for_pages,
               for_files);
        assert_true(for_pages > 0 && for_files > 0);
    }
    shell("umount out");
}

TEST(a_closed_pipe_stops_no_run_and_is_named_by_the_other_commands) {
    enter_folder_with_text();
    int ends[2];
    assert_true(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], 9) == 9);
    output_of(RUN " --out whole --num_iterations 4");
    output_of(RUN " --out run --num_iterations 4 >&9 2>&9");
    assert_same_runs("run", "whole");
    static const char *const lines[] = {"sample run --tokens 1e9 >&9",
                                        "schedule --num_iterations 1e9 >&9", "report run >&9"};
    for (int i = 0; i < COUNT_OF(lines); i++)
        assert_refused(lines[i], 1, "cannot write to standard output: Broken pipe");
}

/* A flip in white space, or in the name of an optional key, may change nothing. */
TEST(a_flipped_byte_is_found_and_the_checkpoint_before_is_offered) {
    static const char *const names[] = {"model.safetensors", "optimizer.safetensors",
                                        "state.json",        "config.json",
                                        "tokenizer.json",    "tokenizer_config.json"};
    const char *settings =
        "arch=llama data=" STORED "shards checkpoint_freq=2 num_iterations=5 warmdown_ratio=0";
    enter_fresh_folder();
    assert_ok(train("whole", settings));
    report.stop_at = 4;
    assert_fails(train("run", settings), ORTHIC_INTERRUPTED, "step 4");
    int found = 0;
    for (int i = 0; i < trials(240, 6000); i++) {
        char path[128];
        size_t count;
        snprintf(path, sizeof path, "run/checkpoints/step-00000004/%s", names[i % COUNT_OF(names)]);
        char *bytes = read_bytes(path, &count);
        const size_t at =
            random_bits(13, (uint64_t)i) % (i / COUNT_OF(names) % 2 && count > 2000 ? 2000 : count);
        const char bit = (char)(1 << i / 12 % 8);
        bytes[at] = (char)(bytes[at] ^ bit), write_bytes(path, bytes, count);
        if (train("run", settings) == ORTHIC_OK) {
            assert_same_runs("run", "whole");
            shell("rm -r run");
            report.stop_at = 4;
            assert_fails(train("run", settings), ORTHIC_INTERRUPTED, "step 4");
        } else {
            assert_contains(error.message, "move that checkpoint away to go on from step 2");
            bytes[at] = (char)(bytes[at] ^ bit), write_bytes(path, bytes, count), found++;
        }
        release_arrays();
    }
    assert_true(found > 0.9 * trials(240, 6000));
    shell("mv run/checkpoints/step-00000004 away");
    assert_ok(train("run", settings));
    assert_same_runs("run", "whole");
}
