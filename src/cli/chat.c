#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/number_text.h"
#include "base/sizes.h"
#include "cli/model_flags.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "data/chat/chat_template.h"
#include "files/document.h"
#include "files/text.h"

static const option flags[] = {
    MODEL_FLAG(system_prompt, OPTION_STRING,
               .help = "The system message. Unless given, the run's or the template's."),
    SAMPLING_FLAGS("0"),
    OPENING_FLAGS("auto"),
};

static const char instructions[] = "Each line is a message. Ctrl-C ends an answer, /clear starts "
                                   "over, and Ctrl-D or /exit leaves.\n";

typedef struct {
    orthic_model *model;
    const orthic_generate_options *options;
    bool is_interactive, is_cut, has_warned;
    json_t *row, *messages; /* row is {"messages": messages} */
    byte_buffer answer;
    orthic_error failure; /* while taking the answer's text */
} session;

static bool take_text(const char *text, size_t bytes, void *user) {
    session *s = user;
    return (print_text(text, bytes) ? buffer_append(&s->answer, text, (int64_t)bytes, &s->failure)
                                    : refuse_output(&s->failure)) == ORTHIC_OK;
}

static bool note_end(const orthic_answer *answer, void *user) {
    ((session *)user)->is_cut = answer->is_cut;
    return true;
}

/* Once, since the message stays in the conversation. */
static void warn_of_special_token(const orthic_event *event, void *user) {
    session *s = user;
    if (event->kind != ORTHIC_EVENT_NOTICE || s->has_warned ||
        !strstr(event->message, TYPED_SPECIAL_WARNING))
        return;
    fprintf(stderr, "\n%s\n", event->message);
    s->has_warned = true;
}

/* This cannot fail: main() makes jansson exit when it has no memory. */
static void add_message(const session *s, const char *role, const char *text, int64_t count) {
    json_array_append_new(s->messages, json_pack("{ss so}", "role", role, "content",
                                                 json_stringn_nocheck(text, (size_t)count)));
}

/* In a terminal, Ctrl-C ends only the answer, which then stays in the conversation as it is. */
static orthic_status answer(session *s, const char *line, int64_t length, orthic_error *error) {
    if (utf8_valid_length(line, length) < length)
        return FAIL(error, ORTHIC_BAD_DATA, "the message is not UTF-8");
    add_message(s, "user", line, length);
    s->answer.count = 0, s->is_cut = false;
    orthic_callbacks callbacks = orthic_callbacks_defaults();
    callbacks.on_event = warn_of_special_token, callbacks.user = s;
    callbacks.should_stop = signal_should_stop;
    char *conversation = json_text(s->row, 0);
    const orthic_status status =
        conversation ? orthic_model_chat(s->model, conversation, s->options, &callbacks, take_text,
                                         note_end, s, error)
                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the conversation");
    free(conversation);
    if (s->failure.status != ORTHIC_OK)
        return FAIL(error, s->failure.status, "%s", s->failure.message);
    if (status == ORTHIC_BAD_DATA)
        json_array_remove(s->messages, json_array_size(s->messages) - 1);
    if (status != ORTHIC_INTERRUPTED || !s->is_interactive || !signal_forget(SIGINT))
        TRY(status);
    add_message(s, "assistant", s->answer.data ? s->answer.data : "", s->answer.count);
    if (!print_text("\n", 1))
        return refuse_output(error);
    if (s->is_cut && !s->options->sampling->ignore_eos)
        fputs("(cut by --tokens, or by the model's positions)\n", stderr);
    return ORTHIC_OK;
}

static orthic_status take_line(session *s, const char *line, int64_t length, orthic_error *error) {
    if ((int64_t)strspn(line, " \t") == length)
        return ORTHIC_OK;
    if (strcmp(line, "/clear") == 0) {
        json_array_clear(s->messages);
        s->has_warned = false;
        return ORTHIC_OK;
    }
    if (strcmp(line, "/help") == 0) {
        fputs(instructions, stderr);
        return ORTHIC_OK;
    }
    const orthic_status status = answer(s, line, length, error);
    if (status != ORTHIC_BAD_DATA || !s->is_interactive)
        return status;
    print_message(stderr, "orthic: %s; the message is dropped, and /clear starts over",
                  error->message);
    return ORTHIC_OK;
}

static orthic_status converse(session *s, char **line, orthic_error *error) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    for (size_t room = 0;;) {
        if (s->is_interactive)
            fputs("\n> ", stderr);
        ssize_t length = getline(line, &room, stdin);
        if (s->is_interactive && signal_forget(SIGINT)) { /* it drops a half-typed line */
            clearerr(stdin);
            fputs("\n(Ctrl-D or /exit leaves)", stderr);
            continue;
        }
        if (signal_received() || length < 0) {
            const int cause = errno;
            fputs(s->is_interactive ? "\n" : "", stderr);
            return signal_received() ? FAIL(error, ORTHIC_INTERRUPTED, "%s", "")
                   : feof(stdin)
                       ? ORTHIC_OK
                       : FAIL(error, ORTHIC_IO, "cannot read standard input: %s", strerror(cause));
        }
        while (length > 0 && ((*line)[length - 1] == '\n' || (*line)[length - 1] == '\r'))
            (*line)[--length] = '\0';
        const int64_t skipped = strncmp(*line, byte_order_mark, 3) == 0 ? 3 : 0;
        if (strcmp(*line, "/exit") == 0 || strcmp(*line, "/quit") == 0)
            return ORTHIC_OK;
        TRY(take_line(s, *line + skipped, length - skipped, error));
    }
}

static orthic_status run_chat(orthic_model *model, const model_flags *given,
                              const model_options *options, orthic_error *error) {
    (void)given;
    session s = {.model = model,
                 .options = &options->generation,
                 .is_interactive = isatty(STDIN_FILENO),
                 .row = json_pack("{s[]}", "messages")};
    s.messages = json_object_get(s.row, "messages");
    if (!orthic_model_has_chat_template(model))
        fputs("warning: the model has no chat template, so it gets Orthic's default one; 'orthic "
              "sample' continues plain text\n",
              stderr);
    if (s.is_interactive)
        fputs(instructions, stderr);
    signals_catch();
    char *line = NULL;
    const orthic_status status = converse(&s, &line, error);
    free(line);
    free(s.answer.data);
    json_decref(s.row);
    return status;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    return run_with_model(self, arguments, run_chat, error);
}

const command chat_command = {
    .name = "chat",
    .synopsis = "DIR",
    .summary = "Hold a conversation with a model.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
