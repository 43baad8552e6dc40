/* Rows of JSON and CSV. The Python tests cover compression, pipes and Parquet. */
#include "support/abuse.h"
#include "support/corpora.h"

static orthic_status open_file(const char *name, const char *text, text_rules rules) {
    enter_fresh_folder();
    write_text(name, text);
    return open_corpus(name, NULL, rules);
}

static const text_rules named = {.text_field = "text"},
                        skipping = {.text_field = "text", .skip_bad_rows = true};

TEST(json_reads_the_same_in_every_layout) {
    static const char *const files[][2] = {
        {"a.jsonl", "{\"text\": \"one\\n\"}\n{\"id\": 99999999999999999999, \"text\": \"]two\"}\n"},
        {"b.JSONL", "\xef\xbb\xbf\r\n{\"text\": \"one\\n\"}\r\n \r\n{\"text\": \"\"}\r\n"
                    "\xef\xbb\xbf{\"text\": \"]tw\\u006f\"}"},
        {"unnamed", "{\"text\": \"one\\n\"}\n\n{\"text\": null}\n{\"text\": \"]two\"}\n\n"},
        {"a.json", "[{\"text\":\"one\\n\",\"a\":[{\"b\":\"\\\"}\\\\\"}]},{\"text\":\"]two\"}]"},
        {"a.jsonl", "[\n {\n  \"text\": \"one\\n\"\n },\n {\n  \"text\": \"]two\"\n }\n]\n"},
        {"joined", "[{\"text\": \"one\\n\"}]\n[]\n[{\"text\": \"]two\"}]\n"},
        {"jq.json", "{\n  \"text\": \"one\\n\"\n}\n{\n  \"text\": \"]two\"\n}\n"},
        {"commas.json", "{\"text\": \"one\\n\"},\n{\"text\": \"]two\"},\n"},
        {"python.jsonl", "{\"text\": \"one\\n\", \"a\": [NaN, -Infinity]}\n{\"text\": NaN}\n"
                         "{\"a\": Infinity, \"text\": \"]two\"}\n"}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        assert_ok(open_file(files[i][0], files[i][1], (text_rules){0}));
        assert_trains_on("one\n\n\n]two");
        assert_contains(notices, "2 documents from the field 'text' of 1 JSON file");
    }
}

TEST(half_a_surrogate_pair_is_replaced_and_the_rest_stays) {
    assert_ok(open_file("a.jsonl",
                        "{\"text\": \"\\ud83d NaN \\ud83d\\ude00\\ude00\\\\ud83d\\ud83d\\u0041\"}",
                        named));
    assert_trains_on("\ufffd NaN \U0001f600\ufffd\\ud83d\ufffdA");
}

TEST(a_field_may_be_a_path) {
    const char *rows = "{\"a\": {\"b\": [\"x\", \"one\"]}}\n{\"a\": null}\n{\"a.b.1\": \"two\"}\n";
    assert_ok(open_file("a.jsonl", rows, (text_rules){.text_field = "a.b.1"}));
    assert_trains_on("one\n\ntwo");
    assert_fails(open_file("a.jsonl", rows, (text_rules){.text_field = "a"}), ORTHIC_BAD_DATA,
                 "so set text_field to a part: 'a.b.0'");
}

TEST(tables_read_the_same_however_they_were_saved) {
    static const char *const files[][2] = {
        {"a.csv", "id,text\n1,\"one,\n\"\"1\"\"\"\n2,5\" two\n"},
        {"a.CSV", "\xef\xbb\xbftext,id\r\n\"one,\r\n\"\"1\"\"\",1\r\n,\r\n\r\n\"5\"\" two\",2"},
        {"a.csv", "sep=;\nid;text;\n1,5;\"one,\n\"\"1\"\"\";\n;;\n2;5\" two\n"},
        {"a.csv", "Tickets, by \"day\"\n\nid\ttext\n1\t\"one,\n\"\"1\"\"\"\n2\t5\" two\n"},
        {"a.csv", "id, text\n1, \"one,\n\"\"1\"\"\"\n2, 5\" two\n"},
        {"a.csv", "text\n\"one,\n\"\"1\"\"\"\n5\" two\n"},
        {"a.csv", "id,text\n1,\"one,\n\"\"1\"\"\"\n\xef\xbb\xbfid,text\n2,5\" two,,\n"},
        {"a.csv", "id,text\r1,\"one,\n\"\"1\"\"\"\r  \r2,5\" two\r"},
        {"unnamed", "id|text\n1|\"one,\n\"\"1\"\"\"\n2|5\" two\n"}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        assert_ok(open_file(files[i][0], files[i][1], named));
        assert_trains_on("one,\n\"1\"\n\n5\" two");
        assert_int_equal(strstr(notices, "above the header is left out") != NULL, i == 2 || i == 3);
    }
}

TEST(a_cell_keeps_its_spaces_and_tsv_its_quotes) {
    assert_ok(open_file("a.tsv", "id\ttext\n1\t\"Yes,\" he said\n2\t\"open\n3\t a \n", named));
    assert_trains_on("\"Yes,\" he said\n\n\"open\n\n a ");
}

TEST(stray_quotes_that_join_rows_of_tsv_get_a_warning) {
    assert_ok(open_file("a.tsv", "id\ttext\n1\ta\n2\t\"open\n3\tb\n4\t5\"\n", named));
    assert_contains(notices, "warning: a.tsv, line 3: a quoted cell takes in the lines");
    assert_ok(open_file("a.tsv", "id\ttext\n1\t\"two\nlines\"\n", named));
    assert_null(strstr(notices, "warning"));
}

TEST(a_table_that_excel_saves_as_txt_is_a_table_in_a_folder_too) {
    assert_ok(open_file("d/a.txt", "id\ttext\r\n1\tone\r\n", named));
    assert_trains_on("one");
    write_text("d/b.txt", "text\nis, text, too\n");
    assert_ok(open_corpus("d", NULL, named));
    assert_trains_on("onetext\nis, text, too\n");
}

TEST(a_row_that_holds_the_fields_name_is_no_header) {
    assert_fails(open_file("a.csv", "Text,kind\na,image\nb,text\nc,image\n", named),
                 ORTHIC_BAD_DATA, "its columns: 'Text' 'kind'; if that is a title, remove it");
    assert_ok(open_file("a.csv", "Report,2024\n,\nid,text\n1,one\n", named));
    assert_trains_on("one");
    assert_contains(notices, "left out: Report,2024\n");
}

TEST(json_without_objects_for_rows_is_never_text_in_silence) {
    static const char *const json[] = {"[\n \"a\",\n \"b\"\n]", "\"a\"\n\"b\"\n",
                                       "[[1,\"a\"],[2,\"b\"]]",
                                       "# An export\n{\"text\": \"a\"}\n{\"text\": \"b\"}\n"},
                             *const prose[] = {"[[Title]]\n[1] A note\n",
                                               "\"Yes.\"\nHe left.\n\"No,\" I said.\n"};
    for (int i = 0; i < COUNT_OF(json); i++) {
        assert_ok(open_file("a", json[i], (text_rules){0}));
        assert_contains(notices, "warning: a looks like JSON");
    }
    for (int i = 0; i < COUNT_OF(prose); i++) {
        assert_ok(open_file("a", prose[i], (text_rules){0}));
        assert_null(strstr(notices, "warning"));
    }
    assert_fails(open_file("a.json", "{\"text\": {\"0\": \"a\", \"1\": \"b\"}}", named),
                 ORTHIC_BAD_DATA, "orient=\"records\"");
    assert_fails(open_file("a.json", "{\"data\": [{\"text\": \"a\"}, {\"text\": \"b\"}]}", named),
                 ORTHIC_BAD_DATA, "the file is a single object");
}

TEST(a_table_is_text_until_a_field_is_named) {
    assert_ok(open_file("a.csv", "text;label\none;a\n", (text_rules){0}));
    assert_trains_on("text;label\none;a\n");
    assert_contains(notices, "set text_field to one of: 'text' 'label'");
    assert_fails(
        open_file("a.csv", "Title\nbody;label\none;a\n", named), ORTHIC_BAD_DATA,
        "a.csv has no column 'text'; set text_field to one of its columns: 'body' 'label'");
    assert_fails(open_file("a.csv", "text,text\na,b\n", named), ORTHIC_BAD_DATA, "two columns");
    assert_ok(open_file("a", "Just words\n", named));
    assert_contains(notices, "warning: a is read as plain text, since it does not start with");
}

TEST(a_bad_row_is_named_or_else_skipped_and_counted) {
#define AROUND(row) "{\"text\": \"one\"}\n\n" row "\n{\"text\": \"two\"}\n"
    static const char *const cases[][3] = {
        {"a.jsonl", AROUND("{\"text\": \"b"), "a.jsonl, line 3: broken JSON"},
        {"a.jsonl", AROUND("{\"id\": 1, \"body\": \"a\"}"),
         "line 3: it has no 'text'; set text_field to one of its keys: 'id' 'body'"},
        {"a.jsonl", AROUND("{\"text\": 5}"), "line 3: 'text' is 5"},
        {"a.jsonl", AROUND("[\"a\"]"), "line 3: it must be an object"},
        {"a.jsonl", AROUND("{\"text\": \"caf\xe9\"}"), "line 3: it is not UTF-8"},
        {"a.jsonl", "{\"text\": \"a\",\n" AROUND(""), "line 1: broken JSON"},
        {"a.json", "[{\"text\": \"one\"},\n{\"text\" 1},\n{\"text\": \"two\"}]", "line 2: broken"},
        {"a.csv", "id,text\n1,\"one\"\n2,a,b\n3,two\n", "line 3: it has 3 cells and the header 2"},
        {"a.csv", "id,text\n1,one\nbroken off\n3,two\n", "line 3: it has 1 cell and the header 2"},
        {"a.csv", "id,text\n1,\"open\n2,one\n3,\"two\"\n", "line 2: a quoted cell is not closed"},
        {"a.csv", "id,text\n1,one\n2,two\n3,\"cut", "line 4: a quoted cell is not closed"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(open_file(cases[i][0], cases[i][1], named), ORTHIC_BAD_DATA, cases[i][2]);
        assert_fails(open_file(cases[i][0], cases[i][1], named), ORTHIC_BAD_DATA, "skip_bad_rows");
        assert_ok(open_file(cases[i][0], cases[i][1], skipping));
        assert_trains_on("one\n\ntwo");
        assert_contains(notices, "skipped 1 bad row");
        assert_contains(notices, cases[i][2]);
    }
}

TEST(skipping_does_not_hide_a_wrong_field_or_a_damaged_file) {
    assert_fails(open_file("a.jsonl", "{\"body\": \"a\"}\n", skipping), ORTHIC_BAD_DATA,
                 "no row is good: a.jsonl, line 1: it has no 'text'");
    assert_fails(open_file("a.json", "[{\"text\": \"a\"},\n", skipping), ORTHIC_BAD_DATA,
                 "array is not closed");
    assert_fails(open_file("a.json", "[{\"text\": \"a\"},\n{\"text\": \"b", skipping),
                 ORTHIC_BAD_DATA, "line 2: the JSON value that starts here never ends");
    write_bytes("a.jsonl", "{\0\"\0t\0", 6);
    assert_fails(open_corpus("a.jsonl", NULL, skipping), ORTHIC_BAD_DATA, "UTF-16 without");
    shell("seq 9999 | gzip | head -c 9999 > a.txt.gz");
    assert_fails(open_corpus("a.txt.gz", NULL, skipping), ORTHIC_BAD_DATA,
                 "cannot decompress a.txt.gz");
}

/* Rows of many lengths, one longer than two pieces, fall across the ends of blocks. */
TEST(long_files_lose_nothing_between_their_pieces) {
    static const char *const forms[][4] = {
        {"a.jsonl", "", "{\"text\": \"%s\\n\"}\n", ""},
        {"a.json", "[", "{\"text\":\"%s\\n\"},", "{\"text\":null}]"},
        {"a.csv", "text,id\r\n", "\"%s\r\n\",7\r\n", ""}};
    enum { ROWS = 20000, LONGEST = 600000 };
    char *word = memset(guarded_bytes(LONGEST + 1), 'w', LONGEST);
    word[LONGEST] = '\0';
    enter_fresh_folder();
    for (int i = 0; i < COUNT_OF(forms); i++) {
        FILE *file = fopen(forms[i][0], "w");
        assert_non_null(file);
        fputs(forms[i][1], file);
        for (int row = 0; row < ROWS; row++)
            fprintf(file, forms[i][2], row % 9000 ? word + LONGEST - row % 97 : word);
        fputs(forms[i][3], file);
        fclose(file);
        assert_ok(open_corpus(forms[i][0], NULL, named));
        const char *at = data.tokens->data;
        for (int row = 0; row < ROWS; row++, at += strspn(at, "\n") < 3 ? 1 : 3) {
            assert_int_equal(strspn(at, "w"), row % 9000 ? row % 97 : LONGEST);
            at += strspn(at, "w");
        }
        assert_int_equal(at - data.tokens->data, data.count);
    }
}
