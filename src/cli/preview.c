#include <inttypes.h>

#include "base/sizes.h"
#include "cli/command.h"
#include "cli/display.h"
#include "cli/row_display.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "formats/model_files.h"
#include "formats/model_folder.h"
#include "report/conversation_report.h"
#include "report/events.h"
#include "settings/settings_sources.h"
#include "train/plan/plan_conversations.h"

typedef struct {
    int64_t rows;
    bool json, dry_run;
} preview_flags;

static const option flags[] = {
    {FLAG(preview_flags, rows, OPTION_INTEGER), .most = INT32_MAX, .preset = "3",
     .help = "How many rows to show, from the first on; 0 for all."},
    {FLAG(preview_flags, json, OPTION_SWITCH), .preset = "false",
     .help = "Print JSON Lines with input_ids and labels, which are -100 outside the loss."},
    {FLAG(preview_flags, dry_run, OPTION_SWITCH), .preset = "false",
     .help = "Accepted, as train's other flags are; a preview writes nothing."},
};

/* Start from {0}. */
typedef struct {
    preview_flags flags;
    run_settings settings;
    model_description model;
    orthic_context *context;
    conversation_set set;
    text_tokenizer tokenizer;
} preview;

/* The settings and the tokenizer that a new run on conversations would have. */
static orthic_status read_model(preview *p, const orthic_settings *given, orthic_error *error) {
    run_settings *s = &p->settings, base;
    TRY(settings_for_fine_tuning(true, &base, error));
    TRY(settings_resolve(given, &base, s, error));
    if (!*s->data.text)
        return refuse_missing(&preview_command, "data", error);
    if (*s->init.text) {
        path_text folder;
        TRY(model_folder_find(s->init.text, &folder, error));
        TRY(model_read_description(folder.text, s->base.text, &p->model, error));
        base.sequence_length = min_i64(base.sequence_length, model_max_positions(&p->model.config));
        TRY(settings_resolve(given, &base, s, error));
        if (p->model.tokens != TOKENS_IDS || has_tokenizer(&p->model.tokenizer))
            return ORTHIC_OK;
    }
    if (*s->tokenizer.text)
        return tokenizer_files_read(s->tokenizer.text, &p->model.tokenizer, error);
    return *s->init.text
               ? error_suffix(error, model_check_reads_text(&p->model, s->data.text, error),
                              "; set tokenizer")
               : ORTHIC_OK;
}

/* Data that `train` would read as documents is still tried as conversations, because the error
 * then names the missing columns. */
static orthic_status read_rows(preview *p, const conversation_request *request,
                               orthic_error *error) {
    bool is_known;
    TRY(conversations_detect(request, &is_known, error));
    const orthic_status status = conversation_set_preview(request, p->flags.rows, &p->set, error);
    if (is_known || !path_exists(request->path))
        return status;
    if (status == ORTHIC_OK)
        notice(request->stream.callbacks,
               "warning: train takes %s for these conversations only with --config chat",
               request->path);
    return status == ORTHIC_BAD_DATA && !path_is_pipe(request->path)
               ? error_prefix(
                     error, status,
                     "preview is for conversations, and train would read this as documents: ")
               : status;
}

static orthic_status print_rows(preview *p, bool coloured, orthic_error *error) {
    const bool decodes = has_tokenizer(&p->model.tokenizer) && !p->flags.json;
    if (decodes)
        TRY(tokenizer_open(&p->model.tokenizer, &p->tokenizer, error));
    for (int64_t i = 0; i < conversation_count(&p->set.train) && !ferror(stdout); i++) {
        const conversation row = conversation_at(&p->set.train, i);
        const row_place *place = (const row_place *)p->set.places.data + i;
        if (signal_should_stop(NULL))
            return FAIL(error, ORTHIC_INTERRUPTED, "stopped while showing the rows");
        if (p->flags.json) {
            row_print_json(row);
            continue;
        }
        if (i > 0)
            putchar('\n');
        print_message(
            stdout,
            "--- %s, %s %" PRId64 ": %s tokens, %s in " LOSS_OPENS "the loss" LOSS_CLOSES "%s",
            place->path, place->unit, place->number, count_text(row.length).text,
            count_text(row.loss_count).text, place->is_cut ? "; cut at sequence_length" : "");
        TRY(row_print_text(row, decodes ? &p->tokenizer : NULL, coloured, error));
    }
    return ORTHIC_OK;
}

static orthic_status show(preview *p, const orthic_settings *given, orthic_error *error) {
    const run_settings *s = &p->settings;
    TRY(read_model(p, given, error));
    orthic_context_options threads = orthic_context_defaults();
    threads.threads = (int32_t)s->threads;
    TRY(orthic_context_create(&threads, &p->context, error));
    display screen = display_open();
    const orthic_callbacks callbacks = display_callbacks(&screen);
    conversation_request request = conversation_request_of(s, &p->model.tokenizer);
    request.stream.rules.names_field = settings_give(given, "text_field");
    request.stream.context = p->context, request.stream.callbacks = &callbacks;
    request.rules.is_required = settings_name_chat(given);
    request.vocab_size = p->model.config.vocab_size;
    signals_catch();
    TRY(read_rows(p, &request, error));
    conversations_describe(&p->set, &callbacks);
    if (conversation_count(&p->set.train) == p->flags.rows)
        notice(&callbacks, "no further rows were read; --rows 0 checks and shows all");
    return print_rows(p, screen.coloured, error);
}

static orthic_status run(const command *self, char **arguments, orthic_settings *settings,
                         orthic_error *error) {
    preview p = {0};
    TRY(arguments_parse(self, arguments, (argument_targets){&p.flags, settings}, error));
    const orthic_status status = show(&p, settings, error);
    tokenizer_close(&p.tokenizer);
    conversation_set_close(&p.set);
    orthic_context_destroy(p.context);
    model_description_free(&p.model);
    return status;
}

const command preview_command = {
    .name = "preview",
    .synopsis = "--init DIR --data PATH [--rows N] [--json] [--KEY VALUE ...]",
    .summary = "Show conversations as the model will see them, and what is learned.",
    .flags = {flags, COUNT_OF(flags)},
    .run_with_settings = run,
};
