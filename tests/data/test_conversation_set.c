/* Conversations as bytes, under the default template. The Python tests cover tokenizers, templates
 * and masks. */
#include "report/conversation_report.h"
#include "support/abuse.h"
#include "support/corpora.h"

#define ROW "{\"prompt\": \"q\", \"completion\": \"a\"}\n"
#define USER "{\"role\": \"user\", \"content\": \"q\"}"

static conversation_set set;
static tokenizer_files files;

static conversation_request request_for(const char *path) {
    return (conversation_request){
        .path = path,
        .stream = {.rules = {.text_field = "text"}, .context = context},
        .rules = {.prompt_field = "", .completion_field = "", .system_prompt = ""},
        .tokenizer = &files,
        .vocab_size = BYTE_VOCAB,
        .max_length = 100};
}

static conversation_request named_request(const char *path) {
    conversation_request request = request_for(path);
    request.rules.prompt_field = "text", request.rules.completion_field = "label";
    return request;
}

static orthic_status open_set(conversation_request request) {
    conversation_set_close(&set);
    tokenizer_files_free(&files);
    notices[0] = '\0';
    TRY(conversation_set_open(&request, &set, &error));
    conversations_describe(&set, &(orthic_callbacks){sizeof(orthic_callbacks), note_notice});
    return ORTHIC_OK;
}

static bool is_detected(conversation_request request) {
    bool found;
    assert_ok(conversations_detect(&request, &found, &error));
    return found;
}

/* Row i has the text i, and the label label_of(i). */
static void write_table(const char *path, int rows, int (*label_of)(int row)) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs("text,label\n", file);
    for (int i = 0; i < rows; i++)
        fprintf(file, "%d,%d\n", i, label_of(i));
    fclose(file);
}

static int own_label(int row) { return row; }
static int sorted_label(int row) {
    return row < 40 ? row : row / 2;
} /* 20 alone, and twos and threes */

/* The number in the question, or in the answer. */
static int number_in(const conversation_list *list, int64_t index, bool in_loss) {
    const conversation row = conversation_at(list, index);
    int number = 0;
    for (int64_t i = 0; i < row.length; i++)
        if (row.in_loss[i] == in_loss && row.tokens[i] >= '0' && row.tokens[i] <= '9')
            number = 10 * number + row.tokens[i] - '0';
    return number;
}

TEST(a_tenth_is_drawn_from_the_seed_and_the_rest_keeps_its_order) {
    static const int sizes[][2] = {{2, 1}, {19, 1}, {250, 25}, {10500, 1000}};
    enter_fresh_folder();
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        write_table("a.csv", sizes[i][0], own_label);
        assert_ok(open_set(named_request("a.csv")));
        assert_int_equal(conversation_count(&set.held_out), sizes[i][1]);
        assert_int_equal(conversation_count(&set.train), sizes[i][0] - sizes[i][1]);
    }
    bool is_held_out[10500] = {0};
    int early = 0;
    for (int i = 0; i < 1000; i++) {
        const int row = number_in(&set.held_out, i, false);
        is_held_out[row] = true, early += row < 5250;
    }
    assert_in_range(early, 430, 570);
    for (int row = 0, i = 0; row < 10500; row++)
        if (!is_held_out[row])
            assert_int_equal(number_in(&set.train, i++, true), row);
    assert_contains(notices, "9,500 rows to train on and 1,000 held out, drawn from the seed");
}

TEST(every_label_keeps_a_training_row_with_any_seed) {
    enter_fresh_folder();
    write_table("a.csv", 120, sorted_label);
    conversation_request request = named_request("a.csv");
    for (uint64_t earlier = 0; request.seed < 30; request.seed++, earlier = set.fingerprint) {
        bool is_trained[60] = {0};
        assert_ok(open_set(request));
        assert_int_equal(conversation_count(&set.held_out), 12);
        assert_true(set.fingerprint != earlier);
        for (int64_t i = 0; i < conversation_count(&set.train); i++)
            is_trained[number_in(&set.train, i, true)] = true;
        assert_null(memchr(is_trained, false, sizeof is_trained));
    }
    const uint64_t last = set.fingerprint;
    request.seed--;
    assert_ok(open_set(request));
    assert_true(set.fingerprint == last);
}

TEST(a_validation_split_or_val_data_is_held_out_in_its_order) {
    enter_fresh_folder();
    write_text("set/README.md", "Tickets");
    write_table("set/train.csv", 1, own_label);
    assert_fails(open_set(named_request("set")), ORTHIC_BAD_DATA, "only one row");
    write_table("set/valid.csv", 5, own_label);
    write_table("other.csv", 3, own_label);
    conversation_request request = named_request("set");
    assert_ok(open_set(request));
    assert_contains(notices, "1 row to train on and 5 held out;");
    assert_contains(notices, "passed over (a README");
    request.val_path = "other.csv";
    assert_ok(open_set(request));
    assert_contains(notices, "1 row to train on and 3 held out;");
    request.path = NULL, request.val_path = "set";
    assert_ok(open_set(request));
    assert_int_equal(conversation_count(&set.train), 0);
    for (int i = 0; i < 5; i++)
        assert_int_equal(number_in(&set.held_out, i, false), i);
    write_table("set/train.csv", 4, own_label);
    write_table("set/valid.csv", 0, own_label);
    assert_fails(open_set(request), ORTHIC_BAD_DATA, "the data set is empty");
    assert_ok(open_set(named_request("set")));
    assert_contains(notices, "the validation split of set is empty");
}

TEST(the_default_template_is_saved_and_gives_the_same_tokens_again) {
    enter_fresh_folder();
    write_text("a.jsonl", ROW "{\"prompt\": \"\", \"completion\": \"a\"}");
    assert_ok(open_set(request_for("a.jsonl")));
    assert_contains(notices, "a user's message is empty; first in a.jsonl, line 2");
    write_text("a.jsonl", ROW ROW);
    conversation_request request = request_for("a.jsonl");
    assert_ok(open_set(request));
    assert_contains(notices, "cannot learn to stop by a token");
    assert_int_equal(conversation_at(&set.train, 0).length,
                     strlen("User:\nq\n\nAssistant:\na\n\n"));
    assert_int_equal(conversation_at(&set.train, 0).loss_count, strlen("a\n\n"));
    const uint64_t first = set.fingerprint;
    conversation_set_close(&set);
    assert_ok(conversation_set_open(&request, &set, &error));
    assert_string_equal(set.template_file, "chat_template.jinja");
    assert_true(set.fingerprint == first && !set.uses_date);
}

TEST(turns_end_with_the_end_of_text_token_and_the_date_is_the_given_one) {
    static const char dated[] = "{{ strftime_now('%j') }}{% for m in messages %}"
                                "{{ m.content + eos_token }}{% endfor %}";
    enter_fresh_folder();
    write_text("a.jsonl", ROW ROW);
    conversation_request request = request_for("a.jsonl");
    text_tokenizer opened;
    assert_ok(tokenizer_files_read(SOURCE_FOLDER "/tests/data/version-1/llama", &files, &error));
    assert_ok(tokenizer_open(&files, &opened, &error));
    assert_ok(buffer_append(&files.texts[FILE_OF_CHAT_TEMPLATE], dated, sizeof dated - 1, &error));
    request.vocab_size = opened.size;
    uint64_t fingerprints[3];
    for (int i = 0; i < 3; i++) { /* today, the day after, and today by its number */
        request.date_seconds = i == 0 ? 0 : set.date_seconds + (i == 1 ? 86400 : -86400);
        conversation_set_close(&set);
        assert_ok(conversation_set_open(&request, &set, &error));
        fingerprints[i] = set.fingerprint;
    }
    assert_true(set.uses_date && fingerprints[0] != fingerprints[1]);
    assert_true(fingerprints[0] == fingerprints[2]);
    assert_int_equal(set.end_of_turn.count, sizeof(int32_t));
    assert_memory_equal(set.end_of_turn.data, &opened.end_of_text, sizeof(int32_t));
    tokenizer_close(&opened);
}

TEST(a_bad_row_is_named_or_skipped) {
    static const char *const rows[][2] = {
        {"{\"messages\": [{\"role\": \"bot\", \"content\": \"a\"}]}",
         "message 1 of 'messages': its role \"bot\" is unknown"},
        {"{\"messages\": [" USER "]}", "'messages' has no assistant's turn"},
        {"{\"messages\": []}", "has no assistant's turn"},
        {"{\"messages\": null}", "must be a list of messages"},
        {"{\"messages\": \"hello\"}", "'messages' is a string, so it must hold JSON"},
        {"{\"messages\": [\"hello\"]}", "must be an object with role and content"},
        {"{\"messages\": [{\"content\": \"a\"}]}", "neither 'role' nor 'from'"},
        {"{\"messages\": [" USER ", {\"role\": \"assistant\"}]}", "neither content nor tool_calls"},
        {"{\"messages\": [{\"role\": \"user\", \"content\": [{\"type\": \"image\"}]}]}",
         "not text"},
        {"{\"messages\": [{\"role\": \"assistant\", \"tool_calls\": [{}]}]}", "names no function"},
        {"{\"conversations\": [{\"from\": \"function_call\", \"value\": \"f()\"}]}", "hold JSON"},
        {"{\"prompt\": \"q\", \"completion\": \" \"}", "'completion' is empty"},
        {"{\"prompt\": \"q\", \"completion\": NaN}", "'completion' is null"},
        {"{\"prompt\": {\"a\": 1}, \"completion\": \"a\"}", "prompt_field to a part: 'prompt.a'"},
        {"{\"prompt\": \"q\", \"completion\": \"a\", \"tools\": {}}", "must be a list"},
        {"{\"instruction\": \"q\", \"output\": \"a\", \"history\": [1]}", "list of pairs"},
        {"{\"q\": \"q\", \"a\": \"a\"}", "--completion_field to two of its keys: 'q' 'a'"},
        {"[1]", "must be an object"},
        {"{\"prompt\": ", "broken JSON"}};
    enter_fresh_folder();
    for (int i = 0; i < COUNT_OF(rows); i++) {
        char text[400];
        snprintf(text, sizeof text, ROW "\n%s\n" ROW, rows[i][0]);
        write_text("a.jsonl", text);
        conversation_request request = request_for("a.jsonl");
        assert_int_equal(open_set(request), ORTHIC_BAD_DATA);
        assert_contains(error.message, rows[i][1]);
        assert_contains(error.message, "a.jsonl, line 3: ");
        assert_contains(error.message, "skip_bad_rows");
        request.stream.rules.skip_bad_rows = true;
        assert_ok(open_set(request));
        assert_contains(notices, "2 rows of 1 JSON file: a.jsonl; skipped 1 bad row");
    }
}

TEST(data_that_is_no_conversations_is_refused_by_its_cause) {
    enter_fresh_folder();
    write_text("a.csv", "text,category\ncaf\xe9,a\n");
    conversation_request request = named_request("a.csv");
    assert_fails(
        open_set(request), ORTHIC_BAD_DATA,
        "no column 'label'; set completion_field to one of its columns: 'text' 'category'");
    request.rules.completion_field = "category", request.stream.rules.skip_bad_rows = true;
    assert_fails(open_set(request), ORTHIC_BAD_DATA,
                 "no row is good: a.csv, line 2: it is not UTF-8");
    request.rules.completion_field = "";
    assert_fails(open_set(request), ORTHIC_INVALID, "prompt_field is set, but completion_field");
    assert_fails(open_set(request_for("a.csv")), ORTHIC_BAD_DATA,
                 "--completion_field to two of its columns: 'text' 'category'");
    write_text("books/a.txt", "Once upon a time");
    assert_fails(open_set(request_for("books/a.txt")), ORTHIC_BAD_DATA, "is plain text");
    assert_fails(open_set(request_for("books")), ORTHIC_BAD_DATA, "no rows of conversations");
    write_shard("a_train_000.bin", 2, 100, 7);
    assert_fails(open_set(request_for("a_train_000.bin")), ORTHIC_BAD_DATA, "token shards");
}

static bool wants_to_stop(void *user) { return !user; }

TEST(reading_stops_when_asked) {
    enter_fresh_folder();
    write_text("a.jsonl", ROW ROW);
    conversation_request request = request_for("a.jsonl");
    const orthic_callbacks callbacks = {sizeof callbacks, NULL, wants_to_stop};
    request.stream.callbacks = &callbacks;
    assert_fails(open_set(request), ORTHIC_INTERRUPTED, "stopped");
}

TEST(documents_stay_documents) {
    static const struct {
        const char *name, *text;
        bool is_found;
    } cases[] = {
        {"a.jsonl", ROW, true},
        {"a.jsonl", "{\"broken\n" ROW, true},
        {"a.json", "[{\"conversations\": []}]", true},
        {"a.csv", "id;instruction;output;text\n1;q;a;qa\n", true},
        {"a.jsonl", "{\"text\": \"a\"}\n" ROW, false},
        {"a.jsonl", "{\"prompt\": \"q\"}\n", false},
        {"a.csv", "text,label\nq,a\n", false},
        {"a.md", "# Notes\n\nmessages\nare short\n", false},
        {"a.csv", "user,messages\nann,5\n", false},
        {"a.md", "Such as:\n\nprompt,completion\nq,a\n", false},
        {"a.txt", "messages\nare short\n", false},
        {"a.jsonl", "{\"instruction\": \"q\", \"output\": \"a\", \"text\": \"qa\"}", false}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        enter_fresh_folder();
        write_text(path_join("set", cases[i].name).text, cases[i].text);
        assert_int_equal(is_detected(request_for(path_join("set", cases[i].name).text)),
                         cases[i].is_found);
        assert_int_equal(is_detected(request_for("set")), cases[i].is_found);
        assert_true(is_detected(named_request("set")));
    }
    assert_ok(open_corpus("set", NULL, (text_rules){0}));
    assert_contains(notices, "which --config chat would train on");
    write_text("notes/prompts.jsonl", ROW);
    conversation_request request = request_for("notes");
    request.stream.rules.names_field = true;
    assert_false(is_detected(request));
    assert_fails(open_corpus("notes", NULL, (text_rules){0}), ORTHIC_BAD_DATA, "--config chat");
    write_corpus("notes/a.txt", 1000);
    assert_false(is_detected(request_for("notes")));
    write_text("a.csv", "text,label\nq,a\n");
    assert_ok(open_corpus("a.csv", NULL, (text_rules){0}));
    assert_contains(notices,
                    "'text' 'label'; for conversations, set --prompt_field and --completion");
    conversation_set_close(&set);
    tokenizer_files_free(&files);
}
