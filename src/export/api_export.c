#include "export/to_folder.h"
#include "export/to_gguf.h"
#include "formats/export.h"
#include "report/events.h"
#include "settings/options.h"

static orthic_status read_type(const char *out, const char *name, gguf_type *type,
                               orthic_error *error) {
    static const option choice = {.name = "type", .kind = OPTION_CHOICE, .choices = GGUF_TYPES};
    int place = GGUF_F16;
    if (name)
        TRY(option_parse(&choice, name, &place, error));
    *type = (gguf_type)place;
    return name && !path_has_extension(out, ".gguf")
               ? FAIL(error, ORTHIC_INVALID,
                      "type is for GGUF, but %s does not end in .gguf; a folder is in float32", out)
               : ORTHIC_OK;
}

static orthic_status write_model(export_job *job, orthic_error *error) {
    const bool is_gguf = path_has_extension(job->out, ".gguf");
    TRY(export_description(&job->model->description, &job->exported, error));
    TRY(is_gguf ? export_to_gguf(job, error) : export_to_folder(job, error));
    const char *system_prompt = model_run_setting(job->model, "system_prompt");
    if (*system_prompt)
        notice(&job->callbacks, "%s the system prompt that the model was trained with: %s",
               job->has_go_template ? "outside Ollama, pass" : "pass", system_prompt);
    return ORTHIC_OK;
}

orthic_status orthic_export(const char *path, const char *out, const orthic_export_options *options,
                            const orthic_callbacks *callbacks, orthic_error *error) {
    orthic_export_options o = orthic_export_defaults();
    export_job job = {.out = out};
    TRY(options_read(&o, sizeof o, options, "options", error));
    TRY(callbacks_read(callbacks, &job.callbacks, error));
    if (!out || !*out || strlen(out) >= OPTION_PATH_BYTES)
        return FAIL(error, ORTHIC_INVALID, "out is %s", out && *out ? "too long" : "missing");
    TRY(read_type(out, o.type, &job.type, error));
    job.overwrite = o.overwrite;
    orthic_context_options threads = orthic_context_defaults();
    threads.threads = o.threads;
    TRY(model_open_description(path, &(orthic_model_options){.context = &threads, .base = o.base},
                               &job.model, &job.source, error));
    orthic_error own;
    const orthic_status status = write_model(&job, &own);
    model_description_free(&job.exported);
    orthic_model_close(job.model);
    return status == ORTHIC_OK ? status : FAIL(error, status, "%s", own.message);
}
