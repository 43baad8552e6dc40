/* orthic._trainer: the functions of liborthic-train. _trainer.pyi has their types. Texts come as
 * bytes, and the caller's tuples keep them alive. */
#include "calls.h"

#include "orthic/export.h"
#include "settings/settings_sources.h"

#define MODEL_NAME "orthic.model"

/* These suit the "O&" of PyArg_ParseTuple. The first takes None as NULL. */
static int to_text(PyObject *bytes, void *text) {
    *(char **)text = NULL;
    return bytes == Py_None || PyBytes_AsStringAndSize(bytes, (char **)text, NULL) == 0;
}

static int to_model(PyObject *capsule, void *model) {
    return (*(void **)model = PyCapsule_GetPointer(capsule, MODEL_NAME)) != NULL;
}

/* Free the result with PyMem_Free. NULL with an exception set. */
static const char **texts_of(PyObject *tuple) {
    const char **texts = (const char **)PyMem_Calloc((size_t)PyTuple_Size(tuple), sizeof *texts);
    for (Py_ssize_t i = 0; texts && i < PyTuple_Size(tuple); i++)
        if (!to_text(PyTuple_GetItem(tuple, i), (void *)&texts[i]))
            PyMem_Free((void *)texts), texts = NULL;
    if (!texts && !PyErr_Occurred())
        PyErr_NoMemory();
    return texts;
}

/* `words` are keys and their values in turn. */
static orthic_status train_with(orthic_settings *settings, const char *config, const char **words,
                                Py_ssize_t count, run_settings *resolved, library_call *call) {
    if (config)
        TRY(orthic_settings_load(settings, config, &call->error));
    for (Py_ssize_t i = 0; i + 1 < count; i += 2)
        TRY(orthic_settings_set(settings, words[i], words[i + 1], &call->error));
    TRY(orthic_train(settings, &call->callbacks, &call->error));
    return settings_resolve(settings, NULL, resolved, &call->error);
}

static PyObject *train(PyObject *Py_UNUSED(module), PyObject *arguments) {
    library_call call = {0};
    const char *config, **words;
    PyObject *pairs;
    if (!PyArg_ParseTuple(arguments, "O&O!O", to_text, &config, &PyTuple_Type, &pairs,
                          &call.on_event) ||
        !(words = texts_of(pairs)))
        return NULL;
    const Py_ssize_t count = PyTuple_Size(pairs);
    orthic_settings *settings = NULL;
    run_settings resolved;
    call_begin(&call);
    orthic_status status = orthic_settings_create(&settings, &call.error);
    if (status == ORTHIC_OK)
        status = train_with(settings, config, words, count, &resolved, &call);
    orthic_settings_destroy(settings);
    const bool succeeded = call_end(&call, status);
    PyMem_Free((void *)words);
    return succeeded ? PyUnicode_DecodeFSDefault(resolved.out.text) : NULL;
}

static void close_model(PyObject *capsule) {
    orthic_model_close(PyCapsule_GetPointer(capsule, MODEL_NAME));
}

static PyObject *open_model(PyObject *Py_UNUSED(module), PyObject *arguments) {
    library_call call = {0};
    orthic_context_options threads = orthic_context_defaults();
    orthic_model_options options = orthic_model_defaults();
    const char *path;
    orthic_model *model;
    options.context = &threads;
    if (!PyArg_ParseTuple(arguments, "yO&si", &path, to_text, &options.base, &options.precision,
                          &threads.threads))
        return NULL;
    call_begin(&call);
    if (!call_end(&call, orthic_model_open_with(path, &options, &model, &call.error)))
        return NULL;
    PyObject *capsule = PyCapsule_New(model, MODEL_NAME, close_model);
    if (!capsule)
        orthic_model_close(model);
    return capsule;
}

/* Start from {0}, and free `sampling.stop_strings` with PyMem_Free. */
typedef struct {
    orthic_generate_options options;
    orthic_sample_options sampling;
} owned_options;

/* From a Fields. */
static int to_fields(PyObject *tuple, void *target) {
    orthic_generate_options *o = target;
    int skips;
    *o = orthic_generate_defaults();
    if (!PyArg_ParseTuple(tuple, "O&O&O&O&pL", to_text, &o->text_field, to_text, &o->prompt_field,
                          to_text, &o->completion_field, to_text, &o->system_prompt, &skips,
                          &o->streams))
        return 0;
    o->skip_bad_rows = skips;
    return 1;
}

/* From a Sampling, after the fields. The stop ids are the bytes of an array. */
static int to_sampling(PyObject *tuple, void *target) {
    owned_options *owned = target;
    orthic_sample_options *s = &owned->sampling;
    PyObject *stops;
    Py_ssize_t id_bytes;
    int ignores_eos;
    *s = orthic_sample_defaults();
    if (!PyArg_ParseTuple(tuple, "LdLdddKpO!y#", &s->tokens, &s->temperature, &s->top_k, &s->top_p,
                          &s->min_p, &s->repetition_penalty, &s->seed, &ignores_eos, &PyTuple_Type,
                          &stops, &s->stop_ids, &id_bytes))
        return 0;
    s->ignore_eos = ignores_eos, s->stop_id_count = id_bytes / (Py_ssize_t)sizeof(int32_t);
    s->stop_string_count = PyTuple_Size(stops), s->stop_strings = texts_of(stops);
    owned->options.sampling = s;
    return s->stop_strings != NULL;
}

/* The data is a path, or a tuple of rows. */
static PyObject *generate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    library_call call = {0};
    owned_options owned = {0};
    orthic_model *model;
    PyObject *data;
    const char *path = NULL, **rows = NULL;
    bool succeeded =
        PyArg_ParseTuple(arguments, "O&OO&O&OO", to_model, &model, &data, to_fields, &owned.options,
                         to_sampling, &owned, &call.on_event, &call.on_answer) &&
        (PyTuple_Check(data) ? (rows = texts_of(data)) != NULL : to_text(data, (void *)&path));
    if (succeeded) {
        const Py_ssize_t count = rows ? PyTuple_Size(data) : 0;
        call_begin(&call);
        succeeded = call_end(
            &call,
            rows ? orthic_model_generate_rows(model, rows, count, &owned.options, &call.callbacks,
                                              call_on_answer, &call, &call.error)
                 : orthic_model_generate(model, path, &owned.options, &call.callbacks,
                                         call_on_answer, &call, &call.error));
    }
    PyMem_Free((void *)rows);
    PyMem_Free((void *)owned.sampling.stop_strings);
    return succeeded ? Py_BuildValue("") : NULL;
}

static PyObject *chat(PyObject *Py_UNUSED(module), PyObject *arguments) {
    library_call call = {0};
    owned_options owned = {0};
    orthic_model *model;
    const char *conversation;
    bool succeeded =
        PyArg_ParseTuple(arguments, "O&yO&O&OO", to_model, &model, &conversation, to_fields,
                         &owned.options, to_sampling, &owned, &call.on_event, &call.on_text);
    if (succeeded) {
        call_begin(&call);
        succeeded =
            call_end(&call, orthic_model_chat(model, conversation, &owned.options, &call.callbacks,
                                              call_on_text, NULL, &call, &call.error));
    }
    PyMem_Free((void *)owned.sampling.stop_strings);
    return succeeded ? Py_BuildValue("") : NULL;
}

static PyObject *score(PyObject *Py_UNUSED(module), PyObject *arguments) {
    library_call call = {0};
    orthic_generate_options fields;
    orthic_eval_options o = orthic_eval_defaults();
    orthic_model *model;
    const char *data;
    int is_raw;
    orthic_scores scores;
    if (!PyArg_ParseTuple(arguments, "O&yO&LLpO", to_model, &model, &data, to_fields, &fields,
                          &o.sequence_length, &o.max_tokens, &is_raw, &call.on_event))
        return NULL;
    o.text_field = fields.text_field, o.system_prompt = fields.system_prompt;
    o.prompt_field = fields.prompt_field, o.completion_field = fields.completion_field;
    o.skip_bad_rows = fields.skip_bad_rows, o.raw_bytes = is_raw;
    call_begin(&call);
    return call_end(&call,
                    orthic_model_score(model, data, &o, &call.callbacks, &scores, &call.error))
               ? Py_BuildValue("dddL", scores.loss, scores.perplexity, scores.bits_per_byte,
                               (long long)scores.tokens)
               : NULL;
}

static PyObject *exact_match(PyObject *Py_UNUSED(module), PyObject *arguments) {
    library_call call = {0};
    orthic_generate_options options;
    orthic_model *model;
    const char *data;
    orthic_matches m;
    if (!PyArg_ParseTuple(arguments, "O&yO&O", to_model, &model, &data, to_fields, &options,
                          &call.on_event))
        return NULL;
    call_begin(&call);
    if (!call_end(&call, orthic_model_exact_match(model, data, &options, &call.callbacks, &m,
                                                  &call.error)))
        return NULL;
    PyObject *confusions = PyList_New((Py_ssize_t)m.confusion_count);
    for (Py_ssize_t i = 0; confusions && i < m.confusion_count; i++) {
        const orthic_confusion *c = &m.confusions[i];
        PyObject *item = Py_BuildValue("ssL", c->expected, c->answer, (long long)c->count);
        if (!item || PyList_SetItem(confusions, i, item) != 0)
            Py_CLEAR(confusions);
    }
    return Py_BuildValue("dN", (double)m.matches / (double)m.rows, confusions);
}

static PyObject *export_model(PyObject *Py_UNUSED(module), PyObject *arguments) {
    library_call call = {0};
    orthic_export_options o = orthic_export_defaults();
    const char *path, *out;
    int overwrites;
    if (!PyArg_ParseTuple(arguments, "yyzO&ipO", &path, &out, &o.type, to_text, &o.base, &o.threads,
                          &overwrites, &call.on_event))
        return NULL;
    o.overwrite = overwrites;
    call_begin(&call);
    return call_end(&call, orthic_export(path, out, &o, &call.callbacks, &call.error))
               ? Py_BuildValue("")
               : NULL;
}

#define METHOD(name) {#name, name, METH_VARARGS, NULL}
static PyMethodDef methods[] = {
    METHOD(train), METHOD(open_model),  METHOD(generate),     METHOD(chat),
    METHOD(score), METHOD(exact_match), METHOD(export_model), {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "orthic._trainer",
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__trainer(void); // NOLINT(misc-use-internal-linkage): Python looks for it
PyMODINIT_FUNC PyInit__trainer(void) { return PyModuleDef_Init(&definition); }
