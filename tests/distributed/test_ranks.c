/* Real ranks under Open MPI, over TCP on loopback. To save launches, this program also is a rank:
 * it then does all the runs that a variable lists. */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "distributed/transport.h"
#include "formats/model_files.h"
#include "model/initialize.h"
#include "report/step_log.h"
#include "support/command.h"
#include "support/runs.h"

#define MPIRUN_FLAGS                                                                            \
    "--allow-run-as-root --oversubscribe --bind-to none --timeout 200 --mca pml ob1 --mca btl " \
    "self,tcp --mca btl_tcp_if_include 127.0.0.1/8 --mca oob_tcp_if_include 127.0.0.1/8 "       \
    "--mca mpi_yield_when_idle 1 "
#define RANK "'" COMMAND_PATH "' train " SMALL_RUN " --threads 1 "
#define COMPRESSED "optimizer=dion replicate_mesh_grad_sync=true "

/* Runs are "FOLDER STOP_AT key=value ...;", where only the first rank is asked to stop. */
static void do_runs(char *list, bool is_first) {
    char *rest, changes[512];
    for (char *run = strtok_r(list, ";", &rest); run; run = strtok_r(NULL, ";", &rest)) {
        char *keys = strchr(run, ' ');
        *keys++ = '\0';
        const long stop_at = strtol(keys, &keys, 10);
        snprintf(changes, sizeof changes,
                 "num_iterations=20 batch_size=7 device_batch_size=2 log_every=1 threads=1 lr=0.01 "
                 "scalar_opt=adamw val_loss_every=8 %s",
                 keys);
        report.stop_at = is_first ? stop_at : 0;
        if (train(run, changes) != (stop_at ? ORTHIC_INTERRUPTED : ORTHIC_OK))
            fail_msg("%s: %s", run, error.message);
    }
}

static void *train_on_another_thread(void *unused) {
    puts(train("other", "") == ORTHIC_OK ? "it trained" : error.message);
    return unused;
}

/* As a program does that calls plain MPI_Init, which grants MPI_THREAD_SINGLE. */
__attribute__((constructor)) static void start_mpi_and_train(void) {
    if (!getenv("STARTS_MPI"))
        return;
    void *module = dlopen(TRANSPORT_MODULE, RTLD_NOW | RTLD_GLOBAL);
    int (*start)(int *, char ***) = dlsym(module, "MPI_Init"),
                             (*end)(void) = dlsym(module, "MPI_Finalize");
    pthread_t thread;
    start(NULL, NULL);
    assert_ok(train("run", "threads=2"));
    puts(report.notices);
    pthread_create(&thread, NULL, train_on_another_thread, NULL);
    pthread_join(thread, NULL);
    exit(end());
}

__attribute__((constructor)) static void be_a_rank(void) {
    const char *runs = getenv("RUNS_OF_A_RANK"), *rank = getenv("OMPI_COMM_WORLD_RANK");
    if (!runs || !rank)
        return;
    char list[4096];
    snprintf(list, sizeof list, "%s", runs);
    do_runs(list, strcmp(rank, "0") == 0);
    exit(0);
}

static void need_mpi(void) {
    if (!HAS_MPI) {
        print_message("this build has no MPI\n");
        skip();
    }
    enter_folder_with_text();
}

static outcome launch(const char *arguments) {
    return finish_command(start_program("mpirun", arguments));
}

static void run_on(int ranks, const char *runs) {
    char text[4096];
    if (ranks == 1) {
        snprintf(text, sizeof text, "%s", runs);
        do_runs(text, true);
        return;
    }
    snprintf(text, sizeof text, MPIRUN_FLAGS "-n %d -x 'RUNS_OF_A_RANK=%s' '" OWN_PATH "'", ranks,
             runs);
    const outcome done = launch(text);
    if (done.code != 0)
        fail_msg("mpirun gave %d: %s%s", done.code, done.out, done.err);
}

/* In the last line of the metrics that has it. */
static double last_figure(const char *run, const char *key) {
    const char *found = NULL;
    for (const char *at = read_text(path_join(run, "metrics.jsonl").text); (at = strstr(at, key));
         at++)
        found = at;
    return found ? strtod(found + strlen(key) + strlen("\": "), NULL) : NAN;
}

/* Returns how many steps have no loss. */
static int assert_same_losses(const char *run, const char *other) {
    step_log logs[2] = {0};
    assert_ok(step_log_read(run, &logs[0], &error));
    assert_ok(step_log_read(other, &logs[1], &error));
    assert_true(record_count(&logs[0].steps) == 20 && record_count(&logs[1].steps) == 20);
    int skipped = 0;
    for (int i = 0; i < 20; i++) {
        const double a = records_of(&logs[0].steps)[i].loss, b = records_of(&logs[1].steps)[i].loss;
        skipped += isnan(a) && isnan(b);
        if (!(fabs(a - b) < 1e-4) && !(isnan(a) && isnan(b)))
            fail_msg("step %d has %.6f in %s and %.6f in %s", i + 1, a, run, b, other);
    }
    assert_near(last_figure(run, "val_loss"), last_figure(other, "val_loss"), 1e-4);
    const step_record *a = records_of(&logs[0].validations), *b = records_of(&logs[1].validations);
    assert_near(a->bits_per_byte, b->bits_per_byte, 1e-4);
    step_log_free(&logs[0]);
    step_log_free(&logs[1]);
    return skipped;
}

static short_text folder_of(int ranks, int run) {
    short_text name;
    snprintf(name.text, sizeof name.text, "%d/%d", ranks, run);
    return name;
}

TEST(any_number_of_ranks_gives_the_same_losses) {
    static const char *const optimizers[] = {
        "muon",     "normuon", "dion",          "dion2",
        "nordion2", "adamw",   "lion lr=0.001", "dion replicate_mesh_grad_sync=true"};
    static const char *const others[] = {"arch=llama n_kv_head=1 max_grad_norm=0.5 recompute=true",
                                         ALL_PARTS "max_grad_norm=0.5", ALL_PARTS COMPRESSED,
                                         "arch=gpt2 vocab_size=70001 optimizer=adamw lr=0.001"};
    enum { PAIRS = 2 * COUNT_OF(optimizers), RUNS = PAIRS + COUNT_OF(others) };
    need_mpi();
    for (int ranks = 1; ranks <= 4; ranks++) {
        char runs[3000] = "";
        for (int i = 0; i < RUNS; i++)
            snprintf(runs + strlen(runs), sizeof runs - strlen(runs), "%s 0 %s%s%s;",
                     folder_of(ranks, i).text, i < PAIRS ? "optimizer=" : "",
                     i < PAIRS ? optimizers[i / 2] : others[i - PAIRS],
                     i < PAIRS && i % 2 ? " n_expert=3 n_active_expert=2" : "");
        run_on(ranks, runs);
        for (int i = 0; i < RUNS; i++)
            assert_int_equal(assert_same_losses(folder_of(1, i).text, folder_of(ranks, i).text), 0);
        assert_near(last_figure(folder_of(ranks, 1).text, "balance_loss"),
                    last_figure("1/1", "balance_loss"), 1e-4);
        assert_near(last_figure(folder_of(ranks, 1).text, "max_expert_load"),
                    last_figure("1/1", "max_expert_load"), 1e-6);
    }
}

TEST(sparse_tables_and_averages_move_to_other_ranks) {
    need_mpi();
    run_on(3, "moved 11 " ALL_PARTS);
    run_on(2, "moved 0");
    run_on(1, "whole 0 " ALL_PARTS);
    assert_int_equal(assert_same_losses("whole", "moved"), 0);
}

TEST(checkpoints_resume_to_the_same_bits_and_on_other_ranks) {
    need_mpi();
    run_on(3, "whole 0 optimizer=normuon;parts 5 optimizer=normuon;parts 0 optimizer=normuon;moved "
              "5 optimizer=normuon;"
              "whole2 0 " COMPRESSED ";parts2 5 " COMPRESSED ";parts2 0 " COMPRESSED
              ";moved2 5 " COMPRESSED ";"
              "whole3 0 mixed_precision=true " COMPRESSED
              ";parts3 5 mixed_precision=true " COMPRESSED ";parts3 0");
    assert_true(same_contents("whole/model.safetensors", "parts/model.safetensors"));
    assert_true(same_contents("whole2/model.safetensors", "parts2/model.safetensors"));
    assert_true(same_contents("whole3/model.safetensors", "parts3/model.safetensors"));
    assert_false(same_contents("moved2/checkpoints/step-00000005/momentum-0-of-3.safetensors",
                               "moved2/checkpoints/step-00000005/momentum-2-of-3.safetensors"));
    run_on(2, "moved 9;moved2 9");
    run_on(1, "moved 13;moved2 13");
    run_on(4, "moved 0;moved2 0");
    assert_same_losses("whole", "moved");
    assert_same_losses("whole2", "moved2");
}

TEST(factors_are_a_small_part_of_the_gradients_bytes) {
    need_mpi();
    run_on(2, "dense 2 model_dim=128 optimizer=dion ortho_fraction=0.0625;"
              "factors 2 model_dim=128 ortho_fraction=0.0625 " COMPRESSED);
    assert_true(last_figure("dense", "sent_matrix_bytes") == 2 * 12 * 128 * 128 * 4);
    assert_true(last_figure("factors", "sent_matrix_bytes") == 2 * 18 * 128 * 8 * 4);
    assert_true(last_figure("factors", "sent_bytes") == (2 * 18 * 128 * 8 + 2 * 256 * 128) * 4);
}

TEST(a_gradient_that_is_not_finite_on_one_rank_skips_the_step_on_all) {
    need_mpi();
    const model_description model = {.config = {.family = &dion_family,
                                                .vocab_size = 256,
                                                .model_dim = 16,
                                                .n_layer = 2,
                                                .n_head = 2,
                                                .sequence_length = 12}};
    parameter_table table;
    assert_ok(parameter_table_create(&model.config, &table, &error));
    assert_ok(parameter_table_allocate(context, &table, &error));
    model_initialize(context, &table, INIT_DION, 0);
    values_of(table.embedding)[(ptrdiff_t)'~' * 16] = NAN;
    assert_ok(folder_create("start", &error));
    assert_ok(model_save("start", &model, NULL, &table, &error));
    parameter_table_destroy(&table);
    char *text = read_text("text.txt");
    text[100] = '~', text[1000] = '\0';
    write_text("text.txt", text);
    run_on(1, "1 0 init=start;2 0 init=start max_grad_norm=0 " COMPRESSED);
    run_on(3, "3 0 init=start;4 0 init=start max_grad_norm=0 " COMPRESSED);
    assert_in_range(assert_same_losses("1", "3"), 1, 3);
    assert_in_range(assert_same_losses("2", "4"), 1, 3);
}

static void assert_job_refused(const char *arguments, int code, const char *expected) {
    const outcome done = launch(arguments);
    const char *message = strstr(done.err, "orthic: ");
    assert_contains(done.err, expected);
    assert_true(message && !strstr(message + 1, "orthic: "));
    assert_int_equal(done.code, code);
}

TEST(one_ranks_trouble_ends_the_job_with_its_cause) {
    need_mpi();
    write_corpus("other.txt", 5000);
#define ALL_BUT_ONE                                                                      \
    MPIRUN_FLAGS "--mca odls_base_sigkill_timeout 0 -n 2 " RANK "--out run : -n 1 " RANK \
                 "--out run "
    assert_job_refused(ALL_BUT_ONE "--data gone.txt", 1, ": cannot read the data gone.txt");
    assert_contains(read_text("stderr.log"), "rank 2 on ");
    assert_job_refused(ALL_BUT_ONE "--lr 0.5", 2, "its lr is '0.5', but that of rank 0 is '0.05'");
    assert_job_refused(ALL_BUT_ONE "--data other.txt", 2, "other.txt differs from that of rank 0");
    assert_job_refused(ALL_BUT_ONE "--optimizer dion --replicate_mesh_grad_sync --max_grad_norm 1",
                       2, "gradient to clip");
    assert_false(exists("run"));
    write_text("run/.orthic-lock", "");
    write_text("run/checkpoints", "in the way");
    assert_job_refused(ALL_BUT_ONE, 1, "run/checkpoints");
}

/* Starts two ranks on a long run, and returns the second's process once a checkpoint is there. */
static pid_t start_long_job(pid_t *job) {
    *job =
        start_program("mpirun", MPIRUN_FLAGS
                      "-n 2 sh -c 'echo $$ >pid$OMPI_COMM_WORLD_RANK; exec \"$@\"' - " RANK
                      "--out run --num_iterations 1e8 --checkpoint_freq 5 --keep_checkpoints 9999");
    wait_for_file("run/checkpoints/step-00000005");
    return (pid_t)strtol(read_text("pid1"), NULL, 10);
}

TEST(a_signal_to_one_rank_saves_and_a_killed_rank_ends_the_job) {
    for (int kills = 0; kills < 2; kills++) {
        pid_t job;
        need_mpi();
        kill(start_long_job(&job), kills ? SIGKILL : SIGTERM);
        const outcome done = finish_command(job);
        assert_int_equal(done.code, 128 + (kills ? SIGKILL : SIGTERM));
        assert_contains(kills && !strstr(done.err, "signal 9") ? done.out : done.err,
                        kills ? "signal 9" : "stopped and saved at step");
        assert_matches(done.out, "step:  1 .* tps: [0-9,]+ .* total_tps: [0-9,]+\n");
        assert_contains(output_of("eval run --data text.txt --val_tokens 9"), "loss: ");
    }
}

TEST(mpirun_passes_sigusr1_on_and_leaves_time_to_save) {
    pid_t job;
    need_mpi();
    start_long_job(&job);
    kill(job, SIGUSR1);
    assert_contains(finish_command(job).err, "stopped and saved at step");
}

#define IN_SLURM "SLURM_STEP_NUM_TASKS=4 "

TEST(a_shell_inside_srun_is_no_rank) {
    enter_folder_with_text();
    assert_int_equal(finish_command(start_program("env", IN_SLURM "SLURM_PTY_PORT=1 " RANK
                                                                  "--num_iterations 2 --out shell"))
                         .code,
                     0);
    const outcome done = finish_command(start_program("env", IN_SLURM RANK "--out task"));
    assert_contains(done.err, "--dp_size 1");
    assert_true(done.code == 2 && !exists("task"));
    assert_int_equal(finish_command(start_program("env", IN_SLURM RANK
                                                  "--num_iterations 2 --out task --dp_size 1"))
                         .code,
                     0);
}

TEST(ranks_keep_to_the_thread_level_that_mpi_grants) {
    need_mpi();
    const outcome done = launch(MPIRUN_FLAGS "-n 2 -x STARTS_MPI=1 '" OWN_PATH "'");
    if (done.code != 0)
        fail_msg("mpirun gave %d: %s%s", done.code, done.out, done.err);
    assert_contains(done.out, "; 1 thread, ");
    assert_contains(done.out, "MPI grants MPI_THREAD_SINGLE");
    assert_contains(done.out, "only from the thread that started it");
}

TEST(without_the_module_a_launcher_is_refused) {
    enter_folder_with_text();
    size_t bytes;
    const char *program = read_bytes(COMMAND_PATH, &bytes);
    write_bytes("alone/orthic", program, bytes);
    assert_int_equal(chmod("alone/orthic", 0755), 0);
    const outcome done = finish_command(
        start_program("env", "OMPI_COMM_WORLD_SIZE=4 alone/orthic train --out run " SMALL_RUN));
    assert_contains(done.err, "a launcher started 4 ranks, which would overwrite each other");
    assert_true(done.code == 2 && !exists("run"));
    assert_fails(train("run", "dp_size=2"), ORTHIC_INVALID, "start it with mpirun -n 2");
    assert_fails(train("run", "tp_size=2"), ORTHIC_INVALID, "under torchrun");
}

TEST(the_optimizers_memory_falls_with_the_ranks) {
    assert_contains(
        output_of("train --config muon_160m --vocab_size 50304 --device_batch_size 1 --dry_run"),
        "memory: 2.");
    assert_contains(output_of("train --config muon_160m --vocab_size 50304 --device_batch_size 1 "
                              "--dry_run --dp_size 64"),
                    "memory: 1.");
}
