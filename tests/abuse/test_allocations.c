/* Where the linker can, it routes the libraries' allocations through here; jansson is asked to. */
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "data/conversations/conversation_set.h"
#include "files/checksum.h"
#include "orthic/export.h"
#include "orthic/generate.h"
#include "orthic/tokenizer.h"
#include "support/abuse.h"
#include "support/runs.h"

#define STORED SOURCE_FOLDER "/tests/data/version-1/"
#define ADAPTER_RUN SOURCE_FOLDER "/tests/data/version-2/adapter-run/"

enum { OURS, JANSSONS, KINDS };
static _Atomic int64_t allocations[KINDS];
static int64_t failing[KINDS]; /* the number of the one that fails, or 0 */
static bool finds_leaks;
static int64_t live_count;

#ifdef COUNTS_ALLOCATIONS
static bool fails(int kind) {
    if (++allocations[kind] != failing[kind])
        return false;
    errno = ENOMEM;
    return true;
}

/* What has been allocated under `finds_leaks`, and is not yet freed. Only one thread
 * may run meanwhile. */
static void *live[1 << 16];

static void *remember(void *block) {
    if (block && finds_leaks && live_count < COUNT_OF(live))
        live[live_count++] = block;
    return block;
}

static void forget(const void *block) {
    for (int64_t i = live_count - 1; block && i >= 0; i--)
        if (live[i] == block)
            live[i] = live[--live_count], block = NULL;
}

#define WRAPPED(type, name, ...)     \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)
// NOLINTBEGIN(misc-use-internal-linkage): the linker looks for these
WRAPPED(void *, malloc, size_t bytes) {
    return fails(OURS) ? NULL : remember(__real_malloc(bytes));
}

WRAPPED(void *, calloc, size_t count, size_t bytes) {
    return fails(OURS) ? NULL : remember(__real_calloc(count, bytes));
}

WRAPPED(void *, realloc, void *old, size_t bytes) {
    if (fails(OURS))
        return NULL;
    forget(old);
    return remember(__real_realloc(old, bytes));
}

WRAPPED(char *, strdup, const char *text) {
    return fails(OURS) ? NULL : remember(__real_strdup(text));
}

WRAPPED(int, posix_memalign, void **made, size_t alignment, size_t bytes) {
    const int failure = fails(OURS) ? ENOMEM : __real_posix_memalign(made, alignment, bytes);
    remember(failure ? NULL : *made);
    return failure;
}

WRAPPED(void, free, void *block) {
    forget(block);
    __real_free(block);
}
// NOLINTEND(misc-use-internal-linkage)

/* jansson 2.14 overruns the buffer of a token if doubling it fails. For that reason the command
 * ends at once where jansson lacks memory. */
static void *allocate_for_jansson(size_t bytes) {
    const bool may_double_a_token = bytes >= 32 && (bytes & (bytes - 1)) == 0;
    return !may_double_a_token && fails(JANSSONS) ? NULL : remember(__real_malloc(bytes));
}
#endif

static void start_counting(void) {
#ifdef COUNTS_ALLOCATIONS
    json_set_alloc_funcs(allocate_for_jansson, free);
    allocations[OURS] = allocations[JANSSONS] = 0;
#else
    puts("skipped: this linker has no --wrap");
    skip();
#endif
}

static int64_t seen[11];
static void note(int64_t step) { seen[step] = allocations[OURS] + allocations[JANSSONS]; }

TEST(a_step_allocates_nothing) {
    static const char on_rows[] =
        "data=" ADAPTER_RUN "rows.jsonl sequence_length=40 warmdown_ratio=0";
    static const char on_parts[] = ALL_PARTS "warmdown_ratio=0";
    static const char *const runs[] = {"optimizer=normuon warmdown_ratio=0 log_every=1",
                                       "optimizer=dion mixed_precision=true warmdown_ratio=0",
                                       "n_expert=5 n_active_expert=2 warmdown_ratio=0 log_every=1",
                                       "optimizer=dion2 device_batch_size=3 warmdown_ratio=0",
                                       on_parts,
                                       on_rows};
    start_counting();
    for (int i = 0; i < COUNT_OF(runs); i++) {
        enter_folder_with_text();
        report.on_progress = note;
        assert_ok(train("run", runs[i]));
        assert_true(seen[1] > 0 && seen[10] == seen[1]);
    }
}

static bool ignore_text(const char *text, size_t bytes, void *user) {
    return (void)user, text && bytes;
}

typedef struct {
    const char *copy; /* the command that makes the folder `run` */
    const char *data, *rows;
} stored_run;

static const stored_run with_tokenizer = {.copy = "rm -rf run && cp -r " STORED "llama run",
                                          .data = STORED "shards",
                                          .rows = STORED "notes.jsonl"},
                        with_adapter = {.copy = "rm -rf run && cp -r " ADAPTER_RUN "* .",
                                        .data = "rows.jsonl",
                                        .rows = "rows.jsonl"};

/* Resumes the run for some more steps, and then uses it. */
static orthic_status work(const stored_run *run) {
    orthic_settings *settings;
    TRY(orthic_settings_create(&settings, &error));
    const char *const pairs[][2] = {
        {"out", "run"}, {"num_iterations", "8"}, {"data", run->data}, {"threads", "1"}};
    orthic_status status = ORTHIC_OK;
    for (int i = 0; status == ORTHIC_OK && i < COUNT_OF(pairs); i++)
        status = orthic_settings_set(settings, pairs[i][0], pairs[i][1], &error);
    if (status == ORTHIC_OK)
        status = orthic_train(settings, NULL, &error);
    orthic_settings_destroy(settings);
    TRY(status);
    orthic_model *model;
    TRY(orthic_model_open("run", &(orthic_context_options){sizeof(orthic_context_options), 1},
                          &model, &error));
    status = orthic_model_evaluate(model, run->rows, NULL, NULL, &(double){0}, &error);
    if (status == ORTHIC_OK)
        status = orthic_model_sample(model, "The",
                                     &(orthic_sample_options){sizeof(orthic_sample_options), 3},
                                     ignore_text, NULL, &error);
    orthic_model_close(model);
    return status;
}

static void fail_in_turn(const stored_run *run, int kind, int wanted) {
    enter_fresh_folder();
    shell(run->copy);
    start_counting();
    assert_ok(work(run));
    shell("mv run whole");
    const int64_t count = allocations[kind], step = max_i64(1, count / wanted) | 1;
    for (int64_t number = 1; number <= count; number += step) {
        shell(run->copy);
        start_counting();
        failing[kind] = number;
        const orthic_status status = work(run);
        failing[kind] = 0;
        if (status != ORTHIC_OK && (status != ORTHIC_NO_MEMORY || !strstr(error.message, "memory")))
            fail_msg("allocation %d: status %d: %s", (int)number, status, error.message);
        if (status != ORTHIC_OK)
            assert_ok(work(run));
        assert_same_runs("run", "whole");
        shell("cd whole && for f in *.json; do "
              "[ $f = state.json ] || cmp $f ../run/$f || exit 1; done");
    }
    printf("one in %d of %d allocations failed in turn\n", (int)step, (int)count);
}

TEST(each_allocation_of_ours_may_fail) {
    fail_in_turn(&with_tokenizer, OURS, trials(30, 100000));
    fail_in_turn(&with_adapter, OURS, trials(20, 100000));
}

TEST(so_may_those_of_jansson) {
    fail_in_turn(&with_tokenizer, JANSSONS, trials(30, 1500));
    fail_in_turn(&with_adapter, JANSSONS, trials(20, 1500));
}

/* Bad rows are skipped, so a failure that is taken for one changes the fingerprint. */
static orthic_status read_conversations(const char *path, uint64_t *fingerprint) {
    tokenizer_files bytes = {0};
    conversation_set set;
    const conversation_request request = {
        .path = path,
        .stream = {.rules = {.text_field = "text", .skip_bad_rows = true},
                   .context = context->workers},
        .rules = {.prompt_field = "", .completion_field = "", .system_prompt = "Help."},
        .tokenizer = &bytes,
        .max_length = 1000};
    const orthic_status status = conversation_set_open(&request, &set, &error);
    *fingerprint = set.fingerprint;
    conversation_set_close(&set);
    tokenizer_files_free(&bytes);
    return status;
}

static void fail_on_conversations(const char *path, int kind) {
    uint64_t whole, fingerprint;
    start_counting();
    assert_ok(read_conversations(path, &whole));
    const int64_t count = allocations[kind], step = max_i64(1, count / trials(100, 100000)) | 1;
    for (int64_t number = 1; number <= count; number += step) {
        start_counting();
        failing[kind] = number;
        const orthic_status status = read_conversations(path, &fingerprint);
        failing[kind] = 0;
        if (status == ORTHIC_OK ? fingerprint != whole : status != ORTHIC_NO_MEMORY)
            fail_msg("allocation %d: status %d: %s", (int)number, status, error.message);
    }
}

TEST(conversations_are_read_whole_or_not_at_all) {
    for (int kind = 0; kind < KINDS; kind++) {
        fail_on_conversations(SOURCE_FOLDER "/tests/data/conversations/forms.jsonl", kind);
        fail_on_conversations(SOURCE_FOLDER "/tests/data/conversations/pairs.csv", kind);
    }
}

static void add_to_sum(uint64_t *sum, const void *bytes, size_t count) {
    *sum = checksum(*sum, bytes, (int64_t)count);
}

static bool add_answer(const orthic_answer *answer, void *sum) {
    add_to_sum(sum, answer->row, strlen(answer->row));
    return true;
}

static void ignore_event(const orthic_event *event, void *user) { (void)event, (void)user; }

/* With on_event, so that the run ends with its examples. */
static orthic_status train_adapter(uint64_t *sum) {
    static const char *const pairs[][2] = {
        {"init", "base"},         {"data", "rows.jsonl"},  {"out", "out/run"},
        {"lora_rank", "2"},       {"batch_size", "4"},     {"threads", "1"},
        {"checkpoint_freq", "1"}, {"num_iterations", "2"}, {"keep_checkpoints", "1"}};
    const orthic_callbacks callbacks = {.struct_size = sizeof callbacks, .on_event = ignore_event};
    orthic_settings *settings;
    *sum = 0;
    TRY(orthic_settings_create(&settings, &error));
    orthic_status status = ORTHIC_OK;
    for (int i = 0; status == ORTHIC_OK && i < COUNT_OF(pairs); i++)
        status = orthic_settings_set(settings, pairs[i][0], pairs[i][1], &error);
    if (status == ORTHIC_OK)
        status = orthic_train(settings, &callbacks, &error);
    orthic_settings_destroy(settings);
    return status;
}

/* Bad rows are skipped, so a failure that is taken for one changes the sum. */
static orthic_status use_model(orthic_model *model, uint64_t *sum) {
    const orthic_sample_options sampling = {
        .struct_size = sizeof sampling, .tokens = 3, .temperature = 1};
    const orthic_generate_options options = {
        .struct_size = sizeof options, .sampling = &sampling, .streams = 3, .skip_bad_rows = true};
    const orthic_eval_options scoring = {.struct_size = sizeof scoring, .skip_bad_rows = true};
    orthic_scores scores;
    orthic_matches matches;
    TRY(orthic_model_generate(model, "mixed.jsonl", &options, NULL, add_answer, sum, &error));
    TRY(orthic_model_score(model, "mixed.jsonl", &scoring, NULL, &scores, &error));
    TRY(orthic_model_exact_match(model, "mixed.jsonl", &options, NULL, &matches, &error));
    const double figures[] = {scores.loss, scores.bits_per_byte, (double)matches.rows,
                              (double)matches.matches};
    add_to_sum(sum, figures, sizeof figures);
    return ORTHIC_OK;
}

static orthic_status generate_and_evaluate(uint64_t *sum) {
    const orthic_context_options one = {.struct_size = sizeof one, .threads = 1};
    orthic_model *model;
    *sum = 0;
    TRY(orthic_model_open("run", &one, &model, &error));
    const orthic_status status = use_model(model, sum);
    orthic_model_close(model);
    return status;
}

/* The second GGUF export finds the Modelfile of the first. */
static orthic_status export_both_kinds(uint64_t *sum) {
    const orthic_export_options options = {
        .struct_size = sizeof options, .threads = 1, .overwrite = true};
    *sum = 0;
    TRY(orthic_export("base", "out/a.gguf", &options, NULL, &error));
    TRY(orthic_export("run", "out/a.gguf", &options, NULL, &error));
    return orthic_export("run", "out/a", &options, NULL, &error);
}

static orthic_status learn_tokenizer(uint64_t *sum) {
    const orthic_train_tokenizer_options options = {
        .struct_size = sizeof options, .text_field = "prompt", .threads = 1, .skip_bad_rows = true};
    *sum = 0;
    return orthic_train_tokenizer("rows.jsonl", 265, "out/a", &options, NULL, &error);
}

/* It writes into `out`, and sums up any other results. */
typedef orthic_status library_job(uint64_t *sum);

/* Whether it fails or not, the job leaks nothing; and it, or its second attempt, gives all that an
 * undisturbed one does. */
static void fail_once(library_job *job, int kind, int64_t number, uint64_t whole) {
    uint64_t sum;
    assert_ok(path_remove("out", &error));
    start_counting();
    failing[kind] = number, finds_leaks = true;
    const orthic_status status = job(&sum);
    const int64_t leaks = live_count;
    failing[kind] = live_count = 0, finds_leaks = false;
    if (status != ORTHIC_OK && (status != ORTHIC_NO_MEMORY || !strstr(error.message, "memory")))
        fail_msg("allocation %d: status %d: %s", (int)number, status, error.message);
    if (leaks > 0)
        fail_msg("allocation %d: %d leaks after: %s", (int)number, (int)leaks, error.message);
    if (status != ORTHIC_OK)
        assert_ok(job(&sum));
    if (sum != whole)
        fail_msg("allocation %d changes the result", (int)number);
    if (exists("whole"))
        shell("diff -r -x metrics.jsonl whole out");
}

static void fail_each_allocation(library_job *job, int wanted) {
    enter_fresh_folder();
    shell(with_adapter.copy);
    shell("{ head -n 5 rows.jsonl; echo '{\"instruction\": \"Twice 2?\", \"output\": \"4\"}'; } > "
          "mixed.jsonl");
    uint64_t whole;
    start_counting();
    assert_ok(job(&whole));
    const int64_t counts[KINDS] = {allocations[OURS], allocations[JANSSONS]};
    shell("[ ! -e out ] || mv out whole");
    for (int kind = 0; kind < KINDS; kind++) {
        const int64_t step = max_i64(1, counts[kind] / wanted) | 1;
        for (int64_t number = 1; number <= counts[kind]; number += step)
            fail_once(job, kind, number, whole);
        printf("one in %d of %d allocations failed in turn\n", (int)step, (int)counts[kind]);
    }
}

TEST(a_lora_run_is_whole_or_fails_for_memory) {
    fail_each_allocation(train_adapter, trials(15, 500));
}
TEST(so_are_answers_and_scores) { fail_each_allocation(generate_and_evaluate, trials(100, 5000)); }
TEST(so_are_exports) { fail_each_allocation(export_both_kinds, trials(30, 1000)); }
TEST(so_is_a_tokenizer) { fail_each_allocation(learn_tokenizer, trials(60, 1000)); }
