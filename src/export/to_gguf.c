#include "export/to_gguf.h"

#include <unistd.h>

#include "data/chat/template_sources.h"
#include "export/modelfile.h"
#include "formats/gguf/gguf_tokenizer.h"
#include "formats/stop_ids.h"
#include "report/events.h"

enum { MAX_STOPS = 64, MAX_MODELFILE_BYTES = 1 << 20 };

/* Start from one with only its job. It must not be moved. */
typedef struct {
    export_job *job;
    template_sources sources;
    chat_format format;
    int32_t stop_ids[MAX_STOPS];
    int64_t stop_count;
    gguf_header header;
    gguf_caveats caveats;
    byte_buffer modelfile;
    path_text modelfile_path;
} gguf_export;

static void add_stop(gguf_export *e, int64_t id) {
    for (int64_t i = 0; i < e->stop_count; i++)
        if (e->stop_ids[i] == id)
            return;
    if (id >= 0 && id < e->job->exported.config.vocab_size && e->stop_count < MAX_STOPS)
        e->stop_ids[e->stop_count++] = (int32_t)id;
}

/* The end of a text, the end of a turn, and then the others at which `generate` stops. */
static orthic_status list_stops(gguf_export *e, orthic_error *error) {
    const model_description *model = &e->job->exported;
    const added_token *closing = e->format.plain.closing.token;
    json_t *ids;
    TRY(stop_ids_read(model->inherited, &model->tokenizer.texts[FILE_OF_GENERATION], &ids, error));
    add_stop(e, e->format.tokenizer->end_of_text);
    add_stop(e, closing ? closing->id : NO_TOKEN);
    for (size_t i = 0; i < json_array_size(ids); i++)
        add_stop(e, json_integer_value(json_array_get(ids, i)));
    json_decref(ids);
    return ORTHIC_OK;
}

static orthic_status describe(gguf_export *e, orthic_error *error) {
    model_description *model = &e->job->exported;
    TRY(gguf_add_model(&e->header, &model->config, e->job->type, error));
    if (!has_tokenizer(&model->tokenizer))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "GGUF needs a tokenizer, and the model has no " TOKENIZER_FILE
                    "; put one into its folder, or export to a folder");
    TRY(template_sources_read(&model->tokenizer, &e->sources, error));
    TRY(chat_format_open(&model->tokenizer, NULL, model->config.vocab_size,
                         model_template_date(e->job->model), &e->format, error));
    TRY(tokenizer_check_decoder(e->format.tokenizer, error));
    TRY(list_stops(e, error));
    TRY(gguf_add_tokenizer(&e->header,
                           &(gguf_tokenizer){.files = &model->tokenizer,
                                             .opened = e->format.tokenizer,
                                             .vocab_size = model->config.vocab_size,
                                             .chat_template = e->sources.plain.data,
                                             .tool_template = e->sources.tool_use.data,
                                             .stop_ids = e->stop_ids,
                                             .stop_count = e->stop_count},
                           &e->caveats, error));
    return modelfile_text(
        &(modelfile_request){.gguf_name = path_name(e->job->out),
                             .tokenizer = e->format.tokenizer,
                             .template = e->sources.plain.data ? &e->format.plain : NULL,
                             .closing = chat_format_closing(&e->format, &e->format.plain),
                             .system_prompt = model_run_setting(e->job->model, "system_prompt"),
                             .stop_ids = e->stop_ids,
                             .stop_count = e->stop_count},
        &e->modelfile, &e->job->has_go_template, error);
}

/* A Modelfile may be written where there is none or the same one; with `overwrite`, also over one
 * for the same GGUF file. */
static orthic_status check_modelfile_path(const gguf_export *e, bool *may_write,
                                          orthic_error *error) {
    const char *path = e->modelfile_path.text;
    *may_write = !path_is_taken(path);
    if (*may_write || path_is_pipe(path))
        return ORTHIC_OK;
    const byte_buffer *own = &e->modelfile;
    const size_t compared = 1 + (e->job->overwrite ? strcspn(own->data, "\n") : (size_t)own->count);
    byte_buffer old = {0};
    const orthic_status status = buffer_append_file(&old, path, MAX_MODELFILE_BYTES, error);
    *may_write = status == ORTHIC_OK && strncmp(old.data, own->data, compared) == 0;
    free(old.data);
    return status == ORTHIC_NO_MEMORY ? status : ORTHIC_OK;
}

static orthic_status choose_modelfile(gguf_export *e, orthic_error *error) {
    const char *out = e->job->out;
    bool may_write;
    e->modelfile_path = path_beside(out, "Modelfile");
    TRY(check_modelfile_path(e, &may_write, error));
    if (may_write)
        return ORTHIC_OK;
    snprintf(e->modelfile_path.text, sizeof e->modelfile_path.text, "%.*s.Modelfile",
             (int)(strlen(out) - strlen(".gguf")), out);
    TRY(check_modelfile_path(e, &may_write, error));
    return may_write ? ORTHIC_OK
                     : FAIL(error, ORTHIC_INVALID,
                            "%s exists already, and so does the Modelfile beside it; move one away",
                            e->modelfile_path.text);
}

static void report(const gguf_export *e, int64_t unquantized) {
    const orthic_callbacks *callbacks = &e->job->callbacks;
    if (unquantized > 0)
        notice(callbacks,
               "warning: %s matrices are f16, since their rows are no multiple of %d long",
               count_text(unquantized).text, QUANTIZED_GROUP);
    if (e->stop_count > GGUF_STOP_KEYS)
        notice(callbacks, "warning: GGUF holds %d of the %s stop tokens; the Modelfile has all",
               GGUF_STOP_KEYS, count_text(e->stop_count).text);
    if (e->caveats.lacks_nfc)
        notice(callbacks, "warning: llama.cpp does not apply NFC, so text that is not in that "
                          "normal form gets other ids there");
    if (e->caveats.adds_spaces)
        notice(callbacks,
               "warning: llama.cpp puts a space before the text and after each special token, "
               "also where the tokenizer's Metaspace puts none, and so gives other ids there");
    const turn_closing *closing = chat_format_closing(&e->format, &e->format.plain);
    if (e->sources.plain.data && closing && !closing->token && closing->length > 0)
        notice(callbacks, "warning: the chat template ends a turn with text and not with a token, "
                          "so llama.cpp needs the stop string that the Modelfile has");
    if (e->sources.plain.data && !e->job->has_go_template)
        notice(callbacks, "warning: the Modelfile has no TEMPLATE, since the chat template does "
                          "not treat all turns alike; Ollama will guess one");
    notice(callbacks, "wrote %s (%s); for Ollama, run: ollama create NAME -f '%s'", e->job->out,
           bytes_text(path_bytes(e->job->out)).text, e->modelfile_path.text);
}

static orthic_status check_out(const export_job *job, orthic_error *error) {
    path_text name = path_join("", path_name(job->out));
    make_printable(name.text);
    if (strcmp(name.text, path_name(job->out)) != 0 || strchr(name.text, '"'))
        return FAIL(error, ORTHIC_INVALID,
                    "a Modelfile cannot name %s; leave out quotes and control characters",
                    job->out);
    if (path_is_folder(job->out))
        return FAIL(error, ORTHIC_INVALID, "%s is a folder; choose another out", job->out);
    return path_is_taken(job->out) && !job->overwrite
               ? FAIL(error, ORTHIC_INVALID, "%s exists already; set overwrite to replace it",
                      job->out)
               : ORTHIC_OK;
}

/* Under the lock. It checks the names again, which another export may have taken meanwhile. */
static orthic_status write_files(gguf_export *e, orthic_error *error) {
    export_job *job = e->job;
    orthic_model *model = job->model;
    int64_t unquantized;
    TRY(check_out(job, error));
    TRY(choose_modelfile(e, error));
    path_text place; /* through a link, the file would be written in place */
    staged_file file;
    TRY(gguf_stage(realpath(job->out, place.text) ? place.text : job->out, &e->header,
                   model->context, &job->exported.config, &model->parameters, job->type,
                   &unquantized, &file, error));
    /* The GGUF file appears last, so it always has its Modelfile. */
    const orthic_status status =
        file_replace_bytes(e->modelfile_path.text, e->modelfile.data, e->modelfile.count, error);
    if (status != ORTHIC_OK)
        file_discard(&file);
    TRY(status);
    TRY(file_commit(&file, error));
    report(e, unquantized);
    return ORTHIC_OK;
}

static orthic_status load_and_write(gguf_export *e, orthic_error *error) {
    export_job *job = e->job;
    int lock;
    TRY(check_out(job, error));
    TRY(describe(e, error));
    TRY(choose_modelfile(e, error));
    TRY(model_load_weights(job->model, job->source.text, 0, error));
    TRY(check_stop(&job->callbacks, error));
    TRY(folder_lock(path_beside(job->out, ".").text, &lock, error));
    const orthic_status status = write_files(e, error);
    close(lock);
    return status;
}

orthic_status export_to_gguf(export_job *job, orthic_error *error) {
    gguf_export e = {.job = job};
    const orthic_status status = load_and_write(&e, error);
    template_sources_free(&e.sources);
    chat_format_close(&e.format);
    free(e.header.bytes.data);
    free(e.modelfile.data);
    return status;
}
