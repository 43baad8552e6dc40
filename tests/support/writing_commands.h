/* The commands that write results, for the tests that interrupt them. Each writes into `out`.
 * `older` is that folder before the command, and `whole` is it after an unbroken one. */
#pragma once

#include <stdio.h>

#include "support/abuse.h"
#include "support/command.h"

typedef struct {
    const char *name;
    const char *before; /* NULL, or the command that leaves an older result */
    const char *line;
    const char *is_intact; /* a shell's test, which holds however early the command ended */
} writing_command;

#define LORA_RUN                                                                                \
    "train --init base --data rows.jsonl --out out/run --lora_rank 2 --batch_size 4 --threads " \
    "1 --log_every 1 --warmup_ratio 0 --system_prompt Count. "
#define EXPORT " --threads 1 --out out/"
#define LEARN_TOKENIZER                                                                         \
    "train-tokenizer --data rows.jsonl --text_field prompt --vocab_size 265 --threads 1 --out " \
    "out/a"

/* Final weights have all of their other files, and `eval` takes them only with the run's state. */
#define ADAPTER_IS_WHOLE                                                                           \
    "[ ! -e out/run/adapter_model.safetensors ] || { diff -r -x '.*' -x checkpoints -x "           \
    "state.json -x metrics.jsonl whole out && { [ -e out/run/state.json ] || [ -e "                \
    "out/run/checkpoints ] || ! " COMMAND_PATH " eval out/run --data rows.jsonl 2> /dev/null; }; " \
    "}"

enum { LORA_RUNS = 4 }; /* they come first */
static const writing_command writing_commands[] = {
    {.name = "a LoRA run",
     .line = LORA_RUN "--num_iterations 3 --checkpoint_freq 1 --keep_checkpoints 1",
     .is_intact = ADAPTER_IS_WHOLE},
    {.name = "a LoRA run without checkpoints",
     .line = LORA_RUN "--num_iterations 2 --keep_checkpoints 0",
     .is_intact = ADAPTER_IS_WHOLE},
    {.name = "a LoRA run that removes its checkpoint",
     .line = LORA_RUN "--num_iterations 2 --checkpoint_freq 1 --keep_checkpoints 0",
     .is_intact = ADAPTER_IS_WHOLE},
    {.name = "a LoRA run that is made longer",
     .before = LORA_RUN "--num_iterations 2 --warmdown_ratio 0.5",
     .line = LORA_RUN "--num_iterations 3",
     .is_intact = "find out -name adapter_model.safetensors -exec cmp -s {} "
                  "older/run/adapter_model.safetensors ';' -print | grep -q -v /.partial/"},
    {.name = "a new GGUF file",
     .line = "export run" EXPORT "a.gguf",
     .is_intact = "[ ! -e out/a.gguf ] || diff -r whole out"},
    {.name = "a GGUF file over another",
     .before = "export base" EXPORT "a.gguf --type bf16",
     .line = "export run" EXPORT "a.gguf --overwrite",
     .is_intact = "cmp -s out/a.gguf older/a.gguf || diff -r whole out"},
    {.name = "a new folder",
     .line = "export run" EXPORT "a",
     .is_intact = "[ ! -e out/a ] || diff -r whole out"},
    {.name = "a folder over another",
     .before = "export base" EXPORT "a",
     .line = "export run" EXPORT "a --overwrite",
     .is_intact = "if [ -e out/a ]; then diff -r out/a older/a > /dev/null || diff -r out/a "
                  "whole/a; else diff -r out/.a.replaced older/a; fi"},
    {.name = "a new tokenizer",
     .line = LEARN_TOKENIZER,
     .is_intact = "[ ! -e out/a/tokenizer.json ] || diff -r -x '.*' whole out"},
    {.name = "a tokenizer over itself",
     .before = LEARN_TOKENIZER,
     .line = LEARN_TOKENIZER,
     .is_intact = "diff -r -x '.*' whole out"},
};

/* A fresh folder with rows.jsonl, the model `base`, an adapter `run` for it, and an empty `out`. */
static inline void enter_folder_with_adapter(void) {
    enter_fresh_folder();
    shell("cp -r " SOURCE_FOLDER "/tests/data/version-2/adapter-run/* . && mkdir out");
}

#define EMPTY_OUT "find out -mindepth 1 -delete"

static inline void record_older_and_whole(const writing_command *command) {
    shell("rm -rf older whole && " EMPTY_OUT);
    if (command->before)
        output_of(command->before);
    shell("cp -r out older");
    output_of(command->line);
    shell("cp -r out whole");
}

static inline void restore_older(void) { shell(EMPTY_OUT " && cp -r older/. out"); }

static inline void assert_holds(const writing_command *command, int trial, const char *test) {
    if (system(test) != 0) // NOLINT(bugprone-command-processor): the tests' own words
        fail_msg("%s, trial %d, fails this test: %s", command->name, trial, test);
}

/* `out` has the files of `whole`, apart from the metrics' times, and no other. */
static inline void assert_is_whole(const writing_command *command, int trial) {
    assert_holds(command, trial, "diff -r -x metrics.jsonl whole out");
    if (exists("whole/run"))
        assert_holds(command, trial,
                     "for f in whole out; do sed -E 's/\"(elapsed|tps|memory_gib)\": [^,]*//g' "
                     "$f/run/metrics.jsonl > $f.metrics; done && cmp whole.metrics out.metrics");
}

static inline void assert_recovers(const writing_command *command, int trial) {
    const outcome again = run_command(command->line);
    if (again.code != 0)
        fail_msg("%s, trial %d, then gives %d: %s", command->name, trial, again.code, again.err);
    assert_is_whole(command, trial);
    release_arrays();
}
