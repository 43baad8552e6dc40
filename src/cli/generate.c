#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/number_text.h"
#include "base/sizes.h"
#include "cli/display.h"
#include "cli/model_flags.h"
#include "cli/signals.h"
#include "cli/terminal.h"

static const option flags[] = {
    MODEL_FLAG(data, OPTION_STRING,
               .help = "Rows as for train, which need no answers; or text, with a prompt on each "
                       "line."),
    MODEL_FLAG(prompt_field, OPTION_STRING,
               .help = "The column that holds the user's message. Unless given, the run's."),
    MODEL_FLAG(completion_field, OPTION_STRING, .help = "Accepted, as for train and eval."),
    MODEL_FLAG(system_prompt, OPTION_STRING, .help = SYSTEM_PROMPT_HELP),
    MODEL_FLAG(text_field, OPTION_STRING,
               .help = "A column to continue as it is, without the chat template."),
    MODEL_FLAG(skip_bad_rows, OPTION_SWITCH, .help = SKIP_BAD_ROWS_HELP),
    SAMPLING_FLAGS("0"),
    STREAMS_FLAG,
    OPENING_FLAGS("auto"),
};

typedef struct {
    display screen;
    int64_t rows; /* that were written whole */
    int failure;  /* the errno of a write */
} output;

/* Removes a partly written row from a file, so that the file stays valid JSON Lines. */
static void truncate_partial_row(size_t bytes) {
    struct stat info;
    const off_t end = lseek(STDOUT_FILENO, 0, SEEK_CUR);
    if (bytes > 0 && fstat(STDOUT_FILENO, &info) == 0 && S_ISREG(info.st_mode) &&
        end == info.st_size && ftruncate(STDOUT_FILENO, end - (off_t)bytes) == 0)
        lseek(STDOUT_FILENO, 0, SEEK_END);
}

/* Unbuffered, to know how much of the row was written. Leaves errno set if it fails. */
static bool write_row(const char *row) {
    const size_t length = strlen(row);
    for (size_t done = 0; done <= length;) {
        const ssize_t wrote = done < length ? write(STDOUT_FILENO, row + done, length - done)
                                            : write(STDOUT_FILENO, "\n", 1);
        if (wrote < 0) {
            const int cause = errno;
            truncate_partial_row(done);
            errno = cause;
            return false;
        }
        done += (size_t)wrote;
    }
    return true;
}

static bool print_row(const orthic_answer *answer, void *user) {
    output *out = user;
    const bool is_terminal = isatty(STDOUT_FILENO);
    if (is_terminal)
        display_close(&out->screen);
    if (!(is_terminal ? print_json(answer->row) : write_row(answer->row))) {
        out->failure = errno;
        return false;
    }
    out->rows++;
    return true;
}

static orthic_status generate(orthic_model *model, const model_flags *given,
                              const model_options *options, orthic_error *error) {
    output out = {.screen = display_open()};
    const orthic_callbacks callbacks = display_callbacks(&out.screen);
    orthic_generate_options generation = options->generation;
    generation.completion_field = NULL;
    signals_catch();
    orthic_status status =
        orthic_model_generate(model, given->data, &generation, &callbacks, print_row, &out, error);
    display_close(&out.screen);
    if (out.failure)
        errno = out.failure, status = refuse_output(error);
    return out.rows == 0
               ? status
               : error_suffix(error, status, "; the first %s answer%s written",
                              count_text(out.rows).text, out.rows == 1 ? " was" : "s were");
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    return run_with_model(self, arguments, generate, error);
}

const command generate_command = {
    .name = "generate",
    .synopsis = "DIR --data PATH",
    .summary = "Answer a file of prompts, and print each row with its output.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
