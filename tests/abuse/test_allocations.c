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

#ifdef COUNTS_ALLOCATIONS
static bool fails(int kind) {
    if (++allocations[kind] != failing[kind])
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAPPED(type, name, parameters, arguments, failure) \
    type __real_##name parameters;                          \
    type __wrap_##name parameters;                          \
    type __wrap_##name parameters { return fails(OURS) ? (failure) : __real_##name arguments; }
// NOLINTBEGIN(misc-use-internal-linkage): the linker looks for these
WRAPPED(void *, malloc, (size_t bytes), (bytes), NULL)
WRAPPED(void *, calloc, (size_t count, size_t bytes), (count, bytes), NULL)
WRAPPED(void *, realloc, (void *old, size_t bytes), (old, bytes), NULL)
WRAPPED(char *, strdup, (const char *text), (text), NULL)
WRAPPED(int, posix_memalign, (void **made, size_t alignment, size_t bytes),
        (made, alignment, bytes), ENOMEM)
// NOLINTEND(misc-use-internal-linkage)

/* jansson 2.14 overruns the buffer of a token if doubling it fails. For that reason the command
 * ends at once where jansson lacks memory. */
static void *allocate_for_jansson(size_t bytes) {
    const bool may_double_a_token = bytes >= 32 && (bytes & (bytes - 1)) == 0;
    return !may_double_a_token && fails(JANSSONS) ? NULL : __real_malloc(bytes);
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

TEST(a_tokenizer_is_learned_whole_or_fails_for_memory) {
    const orthic_train_tokenizer_options options = {
        .struct_size = sizeof options, .text_field = "text", .threads = 1};
    enter_folder_with_text();
    start_counting();
    assert_ok(orthic_train_tokenizer("text.txt", 270, "whole", &options, NULL, &error));
    for (int64_t number = 1, count = allocations[OURS]; number <= count; number++) {
        assert_ok(path_remove("made", &error));
        start_counting();
        failing[OURS] = number;
        const orthic_status status =
            orthic_train_tokenizer("text.txt", 270, "made", &options, NULL, &error);
        failing[OURS] = 0;
        if (status == ORTHIC_OK)
            assert_true(same_contents("made/tokenizer.json", "whole/tokenizer.json"));
        else
            assert_fails(status, ORTHIC_NO_MEMORY, "memory");
    }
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

static bool add_to_checksum(const orthic_answer *answer, void *sum) {
    *(uint64_t *)sum = checksum(*(uint64_t *)sum, answer->row, (int64_t)strlen(answer->row));
    return true;
}

/* Here too, a failure that is taken for a bad row changes the sum. */
static orthic_status answer_and_export(uint64_t *sum) {
    const orthic_context_options one = {.struct_size = sizeof one, .threads = 1};
    const orthic_sample_options sampling = {
        .struct_size = sizeof sampling, .tokens = 3, .temperature = 1};
    const orthic_generate_options options = {
        .struct_size = sizeof options, .sampling = &sampling, .streams = 3, .skip_bad_rows = true};
    const orthic_export_options replacing = {
        .struct_size = sizeof replacing, .threads = 1, .overwrite = true};
    orthic_model *model;
    *sum = 0;
    TRY(orthic_model_open("run", &one, &model, &error));
    orthic_status status =
        orthic_model_generate(model, "rows.jsonl", &options, NULL, add_to_checksum, sum, &error);
    if (status == ORTHIC_OK)
        status = orthic_model_exact_match(model, "rows.jsonl", &options, NULL, &(orthic_matches){0},
                                          &error);
    orthic_model_close(model);
    TRY(status);
    return orthic_export("run", "a.gguf", &replacing, NULL, &error);
}

TEST(answers_and_exports_are_whole_or_fail_for_memory) {
    uint64_t whole, sum;
    enter_fresh_folder();
    shell(with_adapter.copy);
    for (int kind = 0; kind < KINDS; kind++) {
        start_counting();
        assert_ok(answer_and_export(&whole));
        shell("cp a.gguf whole.gguf");
        const int64_t count = allocations[kind], step = max_i64(1, count / trials(30, 5000)) | 1;
        for (int64_t number = 1; number <= count; number += step) {
            start_counting();
            failing[kind] = number;
            const orthic_status status = answer_and_export(&sum);
            failing[kind] = 0;
            if (status == ORTHIC_OK ? sum != whole : status != ORTHIC_NO_MEMORY)
                fail_msg("allocation %d: status %d: %s", (int)number, status, error.message);
            assert_true(same_contents("a.gguf", "whole.gguf"));
        }
    }
}
