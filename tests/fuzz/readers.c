#include "fuzz/readers.h"

#include <stdlib.h>
#include <string.h>

#include "data/chat/chat_tokens.h"
#include "data/chat/row_chat.h"
#include "data/conversations/conversation_set.h"
#include "data/corpus.h"
#include "formats/config/config_file.h"
#include "model/config_check.h"
#include "orthic/tokenizer.h"
#include "report/metrics.h"
#include "report/plot.h"
#include "report/run_charts.h"
#include "settings/model_settings.h"
#include "template/template.h"
#include "train/checkpoint/run_state.h"
#include "train/plan/run_schedule.h"

#define STORED "tests/data/version-1/"
#define ADAPTED "tests/data/version-2/adapter-run/"

static orthic_error error;
static const text_rules plain = {.text_field = "text"};

static const char *as_file(const char *path, const char *bytes, size_t count) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, count, file) != count || fclose(file) != 0)
        abort();
    return path;
}

static bool can_plan(const run_settings *settings) {
    model_config config = settings_model(settings);
    orthic_schedule schedule;
    config.vocab_size = config.vocab_size ? config.vocab_size : BYTE_VOCAB;
    return !run_schedule(settings, 100, NAN, &schedule, &error) &&
           !isnan(schedule_multiplier(&schedule, settings->num_iterations / 2)) &&
           !model_config_check(&config, &error) && model_parameter_count(&config) > 0;
}

static bool read_settings(const char *bytes, size_t count) {
    orthic_settings *given;
    run_settings resolved;
    const bool is_read = !orthic_settings_create(&given, &error) &&
                         !orthic_settings_load(given, as_file("a.yaml", bytes, count), &error) &&
                         !settings_resolve(given, NULL, &resolved, &error);
    orthic_settings_destroy(given);
    return is_read && can_plan(&resolved);
}

/* config.json, and state.json behind its checksum too. */
static bool read_documents(const char *bytes, size_t count) {
    model_description model = {0};
    run_state state;
    json_t *document;
    bool is_read = !config_file_read(as_file(STATE_FILE, bytes, count), &model, &error) &&
                   model_parameter_count(&model.config) > 0;
    model_description_free(&model);
    is_read |= !run_state_read(".", &state, &error);
    if (!json_read_object(STATE_FILE, &document, &error) &&
        json_is_object(json_object_get(document, "settings")) &&
        !settings_from_json(json_object_get(document, "settings"), &state.settings, &error))
        can_plan(&state.settings);
    json_decref(document);
    return is_read;
}

/* Asks for each tensor in the shape that the file gives it. */
static bool read_safetensors(const char *bytes, size_t count) {
    static float values[1 << 12];
    safetensors_file file;
    bool is_read = !safetensors_open(as_file("a.safetensors", bytes, count), &file, &error);
    json_t *names = is_read ? json_copy(file.header) : NULL, *fields;
    const char *name;
    json_object_foreach (names, name, fields) {
        safetensors_entry entry;
        named_tensor to = {0};
        snprintf(to.name, sizeof to.name, "%s", name);
        if (safetensors_find(&file, name, &entry, &error) != ORTHIC_OK)
            continue;
        for (int axis = 0; axis < entry.rank; axis++)
            entry.shape[axis] = max_i64(0, entry.shape[axis]);
        to.tensor = orthic_dense(values, ORTHIC_FLOAT32, entry.rank, entry.shape);
        is_read &=
            tensor_count(&to.tensor) <= COUNT_OF(values) && !safetensors_take(&file, &to, &error);
    }
    json_decref(names);
    is_read = is_read && !safetensors_finish(&file, NULL, &error);
    safetensors_close(&file);
    return is_read;
}

static orthic_context *one_thread(void) {
    static orthic_context *context;
    if (!context &&
        orthic_context_create(&(orthic_context_options){sizeof(orthic_context_options), 1},
                              &context, &error))
        abort();
    return context;
}

static bool read_corpus(const char *path, text_rules rules, tokenizer_files *tokenizer) {
    corpus data;
    int32_t last;
    const orthic_callbacks none = orthic_callbacks_defaults();
    const bool is_read =
        !corpus_open(&(corpus_request){path, .stream = {rules, one_thread(), &none}, tokenizer},
                     &data, &error) &&
        !corpus_check_vocabulary(&data, 60000, &error) &&
        !corpus_read(&data, data.count - 1, 1, 60000, &last, &error);
    corpus_close(&data);
    return is_read;
}

static bool read_shard(const char *bytes, size_t count) {
    return read_corpus(as_file("a_train_000.bin", bytes, count), plain, &(tokenizer_files){0});
}

static bool read_text(const char *bytes, size_t count) {
    static tokenizer_files stored;
    if (!has_tokenizer(&stored) &&
        tokenizer_files_read(SOURCE_FOLDER "/" STORED "shards", &stored, &error))
        abort();
    return read_corpus(as_file(count % 2 ? "a.jsonl" : "a", bytes, count), plain,
                       count % 8 < 2 ? &stored : &(tokenizer_files){0});
}

/* In a folder and by its name, with and without skipping bad rows. */
static bool read_rows(const char *name, const char *bytes, size_t count) {
    text_rules rules = {.text_field = "text", .names_field = true, .skip_bad_rows = true};
    const path_text path = path_join("rows", name);
    if (folder_create("rows", &error))
        abort();
    as_file(path.text, bytes, count);
    read_corpus("rows", rules, &(tokenizer_files){0});
    rules.skip_bad_rows = false;
    const bool is_read = read_corpus(path.text, rules, &(tokenizer_files){0});
    remove(path.text);
    return is_read;
}

static bool read_json(const char *bytes, size_t count) { return read_rows("a.json", bytes, count); }

static bool read_table(const char *bytes, size_t count) {
    return read_rows(count % 2 ? "a.csv" : "a.tsv", bytes, count);
}

/* Its content alone tells the compression and the format. */
static bool read_unnamed(const char *bytes, size_t count) { return read_rows("a", bytes, count); }

/* Without DuckDB, only the way to it is tried. */
static bool read_parquet(const char *bytes, size_t count) {
    duckdb_api api;
    if (duckdb_load(&api, &error) != ORTHIC_OK)
        return !read_rows("a.parquet", bytes, count) && count >= 4 &&
               !memcmp(bytes + count - 4, "PAR1", 4);
    return read_corpus(as_file("a.parquet", bytes, count),
                       (text_rules){.text_field = "meta.parts.0"}, &(tokenizer_files){0});
}

static void check_conversations(const conversation_list *list, int64_t max_length) {
    for (int64_t i = 0; i < conversation_count(list); i++) {
        const conversation row = conversation_at(list, i);
        int64_t in_loss = 0;
        for (int64_t j = 0; j < row.length; j++)
            in_loss += row.in_loss[j];
        if (in_loss == 0 || in_loss != row.loss_count || row.in_loss[0] ||
            row.length > max_length + 1)
            abort();
    }
}

/* As bytes under the default template, or as tokens under one that rewrites earlier turns. */
static bool read_conversations(const char *bytes, size_t count) {
    static const char rewriting[] =
        "{% for m in messages %}{{ m.role }}:{{ '<think>' if loop.last and m.role == 'assistant' }}"
        "{{ m.content | trim }}{{ m.tool_calls | tojson if m.tool_calls }}{{ eos_token }}"
        "{{ '!' if loop.last and m.role == 'system' }}{% endfor %}"
        "{{ 'assistant:<think>' if add_generation_prompt }}";
    tokenizer_files files = {0};
    if (count % 4 == 0 && (tokenizer_files_read(SOURCE_FOLDER "/" STORED "llama", &files, &error) ||
                           buffer_append(&files.texts[FILE_OF_CHAT_TEMPLATE], rewriting,
                                         sizeof rewriting - 1, &error)))
        abort();
    const conversation_request request = {.path = as_file("a", bytes, count),
                                          .stream = {.rules = plain, .context = one_thread()},
                                          .rules = {.prompt_field = "",
                                                    .completion_field = "",
                                                    .system_prompt = count % 3 ? "" : "Hi"},
                                          .tokenizer = &files,
                                          .max_length = 120};
    conversation_set set = {0};
    bool found;
    const bool is_read = !conversations_detect(&request, &found, &error) &&
                         !conversation_set_open(&request, &set, &error);
    check_conversations(&set.train, request.max_length);
    check_conversations(&set.held_out, request.max_length);
    conversation_set_close(&set);
    tokenizer_files_free(&files);
    return is_read && found;
}

/* Encodes the text, and appends what its ids decode to. */
static bool round_trip(const tokenizer_files *files, const char *bytes, size_t count,
                       byte_buffer *text) {
    text_tokenizer opened = {0};
    tokenizer_memory memory = {0};
    byte_buffer ids = {0};
    const bool is_read = !tokenizer_open(files, &opened, &error) &&
                         !tokenizer_encode(&opened, &memory, bytes, (int64_t)count, &ids, &error);
    decoder_state state = {0};
    for (int64_t at = 0; is_read && at < ids.count; at += sizeof(int32_t))
        tokenizer_decode(&opened, &memory, &state, *(int32_t *)(ids.data + at), text, &error);
    free(ids.data), free(state.held.data);
    tokenizer_memory_free(&memory);
    tokenizer_close(&opened);
    return is_read;
}

/* Its own file serves as a text to encode. */
static bool read_tokenizer(const char *bytes, size_t count) {
    tokenizer_files files = {0};
    byte_buffer text = {0};
    const bool is_read = !tokenizer_files_read(as_file("a.json", bytes, count), &files, &error) &&
                         round_trip(&files, bytes, count, &text);
    free(text.data);
    tokenizer_files_free(&files);
    return is_read;
}

static void empty_folder(const char *folder) {
    if (path_remove(folder, &error) || folder_create(folder, &error))
        abort();
}

/* Each file follows a line "==> NAME <==", as `tail -n +1 *` prints a folder. */
static void unpack(const char *folder, const char *name, const char *bytes, size_t count) {
    char heading[80];
    const int length = snprintf(heading, sizeof heading, "==> %s <==\n", name);
    const char *start = memmem(bytes, count, heading, (size_t)length), *end = bytes + count;
    if (!start)
        return;
    start += length;
    const char *next = memmem(start, (size_t)(end - start), "\n==> ", 5);
    const path_text path = path_join(folder, name);
    if (folder_create(path_beside(path.text, "").text, &error))
        abort();
    as_file(path.text, start, (size_t)((next ? next : end) - start));
}

static bool masks_a_conversation(tokenizer_files *files) {
    json_t *row = json_pack("{s[{ssss}{ssss}{ssss}{ssss}]}", "messages", "role", "user", "content",
                            "a e", "role", "assistant", "content", "ae", "role", "user", "content",
                            "e", "role", "assistant", "content", "aa");
    const conversation_rules rules = {
        .prompt_field = "", .completion_field = "", .system_prompt = "a"};
    chat_format format;
    tokenizer_memory memory = {0};
    chat_encoder encoder = {.format = &format, .memory = &memory, .max_length = 200};
    chat made = {0};
    const bool is_masked = !chat_format_open(files, NULL, 0, 1, &format, &error) &&
                           !chat_of_row(row, false, &rules, &made, &(row_form){0}, &error) &&
                           !chat_encode(&encoder, &made, &(chat_shape){0}, &error);
    chat_free(&made);
    chat_encoder_free(&encoder);
    tokenizer_memory_free(&memory);
    chat_format_close(&format);
    json_decref(row);
    return is_masked;
}

/* A tokenizer with the files beside it, as a model's folder has them. */
static bool read_tokenizer_folder(const char *bytes, size_t count) {
    static const char *const others[] = {VOCAB_FILE, MERGES_FILE, CONFIG_FILE,
                                         "additional_chat_templates/tool_use.jinja"};
    static const char sample[] = " a e<s>ae,\xc3\xa9 12</s>\n<|endoftext|>";
    empty_folder("folder");
    for (int i = 0; i < TOKENIZER_FILE_COUNT; i++)
        unpack("folder", tokenizer_file_names[i], bytes, count);
    for (int i = 0; i < COUNT_OF(others); i++)
        unpack("folder", others[i], bytes, count);
    tokenizer_files files = {0};
    byte_buffer text = {0};
    const bool is_read = !tokenizer_files_read("folder", &files, &error) &&
                         round_trip(&files, sample, sizeof sample - 1, &text) &&
                         masks_a_conversation(&files) &&
                         !tokenizer_files_detach(&files, NULL, &error) &&
                         !tokenizer_files_keep_class(&files, "qwen2", &error);
    free(text.data);
    tokenizer_files_free(&files);
    return is_read;
}

/* A tokenizer that was learned from a text must give that text back. */
static bool learn_tokenizer(const char *bytes, size_t count) {
    orthic_train_tokenizer_options options = orthic_train_tokenizer_defaults();
    options.threads = 1;
    empty_folder("learned");
    if (orthic_train_tokenizer(as_file("a.txt", bytes, count), 257 + (int64_t)count % 64, "learned",
                               &options, NULL, &error))
        return false;
    tokenizer_files files = {0};
    byte_buffer text = {0};
    if (tokenizer_files_read("learned", &files, &error) ||
        !round_trip(&files, bytes, count, &text) || text.count != (int64_t)count ||
        memcmp(text.data, bytes, count) != 0)
        abort();
    free(text.data);
    tokenizer_files_free(&files);
    return true;
}

/* Merged into its base's weights, or kept apart from them. */
static bool load_adapter(bool keeps_apart) {
    model_description model = {0};
    parameter_table table = {0};
    bool is_read =
        !model_read_description("adapter", SOURCE_FOLDER "/" ADAPTED "base", &model, &error);
    if (keeps_apart)
        model.config.lora = model.adapter;
    is_read = is_read && !model_config_check(&model.config, &error) &&
              !parameter_table_create(&model.config, &table, &error) &&
              !parameter_table_allocate(one_thread(), &table, &error) &&
              !model_read_weights(one_thread(), "adapter", &model, &table, &error);
    parameter_table_destroy(&table);
    model_description_free(&model);
    return is_read;
}

/* It takes the place of one of a stored adapter's three files. */
static bool read_adapter(const char *bytes, size_t count) {
    static const char *const names[] = {ADAPTER_FILE, ADAPTER_CONFIG_FILE, BASE_FILE};
    static byte_buffer stored[COUNT_OF(names)];
    const int replaced = count == 0 || *bytes != '{'          ? 0
                         : memmem(bytes, count, "orthic-", 7) ? 2
                                                              : 1;
    empty_folder("adapter");
    for (int i = 0; i < COUNT_OF(names); i++) {
        const path_text source = path_join(SOURCE_FOLDER "/" ADAPTED "run", names[i]);
        if (!stored[i].data && buffer_append_file(&stored[i], source.text, 1 << 20, &error))
            abort();
        as_file(path_join("adapter", names[i]).text, i == replaced ? bytes : stored[i].data,
                i == replaced ? count : (size_t)stored[i].count);
    }
    return load_adapter(count % 2);
}

static bool read_log(const char *bytes, size_t count) {
    run_log run = {.name = "a.log"};
    step_summary summary;
    const char *path = as_file("a.log", bytes, count);
    const bool is_read = !step_log_read(path, &run.log, &error) &&
                         !step_log_summarize(path, &run.log, &summary, &error);
    step_log_time(&run.log);
    run_logs_plot(&run, 1, (plot_axis)(count % 3), "a.svg", &error);
    const plot_series series = {"all numbers", (const plot_point *)run.log.steps.data,
                                run.log.steps.count / (int64_t)sizeof(plot_point)};
    if (plot_write("a.svg", &(plot){"", "", "", &series, 1, count % 2}, 1, &error) ||
        metrics_plot(path, INT64_MAX, count % 2, "a.svg", &error) ||
        metrics_rewind(path, 5, 5, &error))
        abort();
    step_log_free(&run.log);
    return is_read;
}

/* Its own text serves as a variable, whatever its encoding. */
static bool read_template(const char *bytes, size_t count) {
    json_t *variables =
        json_pack("{s[{ssss}{sss[{s{sss{s[ifbn]}}}]}{ssss}]sbsssiso}", "messages", "role", "user",
                  "content", " W\xc3\xa9ll?\n", "role", "assistant", "tool_calls", "function",
                  "name", "f", "arguments", "x", 1, 2.5, true, "role", "tool", "content", "4",
                  "add_generation_prompt", true, "bos_token", "<s>", "strftime_now_seconds", 0,
                  "source", json_stringn_nocheck(bytes, count));
    jinja_template *parsed;
    byte_buffer text = {0};
    const bool is_read = !template_parse(bytes, (int64_t)count, &parsed, &error) &&
                         !template_render(parsed, variables, &text, &error);
    template_destroy(parsed);
    json_decref(variables);
    free(text.data);
    return is_read;
}

const fuzzed_reader fuzzed_readers[READER_COUNT] = {
    {"settings", read_settings, "configs/*.yaml"},
    {"documents", read_documents, STORED "*/{config,state}.json"},
    {"safetensors", read_safetensors, STORED "*/*.safetensors"},
    {"shards", read_shard, STORED "shards/*.bin"},
    {"tokenizer", read_tokenizer, "{" STORED "shards/tokenizer.json,tests/data/tokenizers/*.json}"},
    {"folders", read_tokenizer_folder, "tests/data/tokenizers/*.folder"},
    {"learning", learn_tokenizer, "tests/data/tokenizers/words.txt"},
    {"adapters", read_adapter,
     "{" ADAPTED "run/{adapter_*,base_model.json},tests/data/adapters/*}"},
    {"corpora", read_text, STORED "notes.jsonl"},
    {"json", read_json, "tests/data/rows/*.json"},
    {"tables", read_table, "tests/data/rows/*.[ct]sv"},
    {"compressed", read_unnamed, "tests/data/rows/*.{gz,xz,bz2,zst}"},
    {"parquet", read_parquet, "tests/data/rows/*.parquet"},
    {"conversations", read_conversations, "tests/data/conversations/*"},
    {"logs", read_log, "{tests/data/logs/[rt]*.log," STORED "*/metrics.jsonl}"},
    {"templates", read_template, "tests/template/seeds/*.jinja"},
};
