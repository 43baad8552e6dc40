#include "cli/model_flags.h"

static orthic_status read_options(const model_flags *f, model_options *o, orthic_error *error) {
    static const option stop_id = {.name = "stop_id", .kind = OPTION_INTEGER, .most = INT32_MAX};
    for (int64_t i = 0, id; i < f->stop_id.count; i++) {
        TRY(option_parse(&stop_id, f->stop_id.items[i], &id, error));
        o->stop_ids[i] = (int32_t)id;
    }
    o->sampling = (orthic_sample_options){.struct_size = sizeof o->sampling,
                                          .tokens = f->tokens,
                                          .temperature = f->temperature,
                                          .top_k = f->top_k,
                                          .seed = (uint64_t)f->seed,
                                          .ignore_eos = f->ignore_eos,
                                          .top_p = f->top_p,
                                          .min_p = f->min_p,
                                          .repetition_penalty = f->repetition_penalty,
                                          .stop_strings = f->stop.items,
                                          .stop_string_count = f->stop.count,
                                          .stop_ids = o->stop_ids,
                                          .stop_id_count = f->stop_id.count};
    o->generation = (orthic_generate_options){
        .struct_size = sizeof o->generation,
        .sampling = &o->sampling,
        .streams = f->streams,
        .prompt_field = f->prompt_field,
        .completion_field = f->completion_field,
        .system_prompt = f->system_prompt,
        .text_field = f->text_field == default_text_field ? NULL : f->text_field,
        .skip_bad_rows = f->skip_bad_rows};
    return ORTHIC_OK;
}

orthic_status run_with_model(const command *self, char **arguments, model_use *use,
                             orthic_error *error) {
    model_flags flags = {0};
    model_options options;
    const char *folder = NULL;
    TRY(arguments_parse(self, arguments, (argument_targets){&flags, .operand = &folder}, error));
    if (!flags.data && option_find(self->flags, "data"))
        return refuse_missing(self, "data", error);
    TRY(read_options(&flags, &options, error));
    orthic_context_options threads = orthic_context_defaults();
    orthic_model_options opening = orthic_model_defaults();
    threads.threads = (int32_t)flags.threads;
    opening.context = &threads, opening.base = flags.base, opening.precision = flags.precision;
    orthic_model *model;
    TRY(orthic_model_open_with(folder, &opening, &model, error));
    const orthic_status status = use(model, &flags, &options, error);
    orthic_model_close(model);
    return status;
}
