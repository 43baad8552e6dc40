/* The interface, the failures and the bounds. tests/python/test_templates.py compares with jinja2.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/sizes.h"
#include "support/harness.h"
#include "template/template.h"

static byte_buffer text;

/* Takes over `variables`, which may be NULL. */
static orthic_status render(const char *source, json_t *variables) {
    jinja_template *parsed;
    variables = variables ? variables : json_object();
    orthic_status status = template_parse(source, (int64_t)strlen(source), &parsed, &error);
    status = status ? status : template_render(parsed, variables, &text, &error);
    template_destroy(parsed);
    json_decref(variables);
    return status;
}

#define assert_refused(source, words) assert_fails(render(source, NULL), ORTHIC_BAD_DATA, words)

/* Valid until the next call. */
static const char *nested(const char *start, const char *open, int times, const char *middle,
                          const char *close, const char *end) {
    static byte_buffer source;
    const char *parts[] = {start, open, middle, close, end};
    source.count = 0;
    for (int part = 0; part < COUNT_OF(parts); part++)
        for (int i = 0; i < (part % 2 ? times : 1); i++)
            assert_ok(buffer_append(&source, parts[part], (int64_t)strlen(parts[part]), &error));
    return source.data;
}

static json_t *conversation(int turns, int bytes) {
    json_t *messages = json_array(), *content = json_string(nested("", "x", bytes, "", "", ""));
    for (int i = 0; i < turns; i++)
        json_array_append_new(messages, json_pack("{sssO}", "role", "user", "content", content));
    json_decref(content);
    return json_pack("{so}", "messages", messages);
}

TEST(a_render_replaces_the_text_and_never_runs_a_variable) {
    assert_ok(render("a long first text", NULL));
    assert_ok(render("{{ x }}", json_pack("{ss}", "x", "{{ 1 + 1 }}")));
    assert_string_equal(text.data, "{{ 1 + 1 }}");
    assert_ok(render("", NULL));
    assert_string_equal(text.data, "");
    assert_refused("partly {{ u.v }}", "'u' is undefined");
    assert_int_equal(text.count, 0);
    assert_fails(render("", json_array()), ORTHIC_INVALID, "must be an object");
}

TEST(a_failure_names_its_line_and_its_cause_in_one_line) {
    assert_refused("\r\n{#\n#}{{- raise_exception('No\\nway') }}",
                   "line 3 of the chat template: it raises \"No?way\"");
    assert_refused("{% macro m() %}\n{{ 1 + '' }}{% endmacro %}\n{{ m() }}",
                   "line 2 of the chat template: + cannot take an int and a string");
    assert_refused("{{ 1 + (\n1\n| nothing) }}", "line 3 of the chat template: there is no filter");
    assert_refused("\n{% include 'a' %}", "line 2 of the chat template: the statement 'include'");
    assert_refused("\n\xff", "line 2 of the chat template: it is not UTF-8");
    assert_refused("{% if 1 %}", "expected 'endif' but found the end");
    assert_refused("{% for a in b %}{% endif %}", "expected 'endfor' but found 'endif'");
    assert_refused("{% endfor %}", "expected a statement but found 'endfor'");
    assert_refused("{% break %}", "'break' outside a loop's own body");
    assert_refused("{{ 1 ", "expected '}}' before the end");
    assert_refused("{{ 'a }}", "a string has no end");
    assert_refused("{# a", "a comment has no end");
    assert_refused("{% set a.b = 1 %}", "'a' is no namespace");
}

TEST(the_time_is_the_given_one_or_else_the_clock) {
    char before[32], after[32];
    assert_ok(render("{{ strftime_now('%d %b %Y %T') }}",
                     json_pack("{si}", "strftime_now_seconds", 951868799)));
    assert_string_equal(text.data, "29 Feb 2000 23:59:59");
    strftime(before, sizeof before, "%F %H", localtime(&(time_t){time(NULL)}));
    assert_ok(render("{{ strftime_now('%F %H') }}", NULL));
    strftime(after, sizeof after, "%F %H", localtime(&(time_t){time(NULL)}));
    assert_true(strcmp(text.data, before) == 0 || strcmp(text.data, after) == 0);
}

TEST(the_source_is_bounded) {
    assert_refused(nested("", "x", (1 << 20) + 1, "", "", ""), "limit of 1.0 MiB");
    assert_refused(nested("{{", "(", 10000, "1", ")", "}}"), "levels of brackets and blocks");
    assert_refused(nested("{{", "-", 10000, " 1", "", "}}"), "levels of brackets and blocks");
    assert_refused(nested("{{", "not ", 10000, "1", "", "}}"), "levels of brackets and blocks");
    assert_refused(nested("{% set ", "(", 10000, "a", ")", "= 1 %}"), "levels of brackets");
    assert_refused(nested("", "{% if 1 %}", 10000, "", "{% endif %}", ""), "levels of brackets");
    assert_refused(nested("{{ 1", "+ 1", 10000, "", "", "}}"), "levels of operators");
    assert_refused(nested("{{ a", ".b", 10000, "", "", "}}"), "levels of operators");
    assert_refused(nested("{{ range(", "1,", 10000, "", "", ") }}"), "live names and arguments");
}

#define TIMES(count, body) "{% for i in range(" #count ") %}" body "{% endfor %}"
#define GROWN(start, count, next) \
    "{% set n = namespace(a=" start ") %}" TIMES(count, "{% set n.a = " next " %}")

TEST(steps_memory_and_text_are_bounded) {
    assert_refused(TIMES(100000, TIMES(100000, "")), "steps");
    assert_refused(GROWN("1", 60, "[n.a, n.a]") "{{ n.a == n.a }}", "steps");
    assert_refused("{% set s = 'x' * 1000000 %}" TIMES(100000, "{{ 'y' in s }}"), "steps");
    assert_refused(GROWN("'x'", 60, "n.a ~ n.a"), "exceeds the limit");
    assert_refused("{{ [1] * 9223372036854775807 }}", "64.0 MiB of memory");
    assert_refused("{% set s = 'x' * 1000000 %}" TIMES(17, "{{ s }}"), "16.0 MiB of text");
}

typedef struct {
    const char *source;
    orthic_status status;
} deep_case;

static void *render_case(void *given) {
    deep_case *c = given;
    c->status = render(c->source, NULL);
    return NULL;
}

/* 512 KiB is what macOS gives a thread. */
TEST(nesting_is_bounded_within_a_small_stack) {
    deep_case cases[] = {
        {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"},
        {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}"},
        {"{% macro m() %}{% for a in [1] if m() %}{% endfor %}{% endmacro %}{{ m() }}"},
        {GROWN("1", 1000, "[n.a]") "{{ n.a }}"},
        {GROWN("1", 1000, "{1: n.a}") "{{ n.a | tojson }}"},
        {GROWN("1", 1000, "{1: n.a}") "{{ n.a == n.a }}"},
        {nested("{{ 'a' | map(", "'map', ", 1000, "", "", ") }}")},
    };
    pthread_attr_t small;
    pthread_attr_init(&small);
    assert_int_equal(pthread_attr_setstacksize(&small, 512 << 10), 0);
    for (deep_case *c = cases; c < cases + COUNT_OF(cases); c++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, &small, render_case, c), 0);
        pthread_join(thread, NULL);
        assert_fails(c->status, ORTHIC_BAD_DATA, "levels of nesting");
    }
    pthread_attr_destroy(&small);
    json_t *deep = json_object();
    for (int i = 0; i < 1000; i++)
        deep = json_pack("{so}", "a", deep);
    assert_fails(render("", deep), ORTHIC_BAD_DATA, "levels of nesting");
}

/* If each sum were a copy, these would exceed the limit of memory. */
static const char gathering[] =
    "{% set n = namespace(text='', all=[]) %}{% for m in messages %}"
    "{% set n.text = n.text + '<' + m.role + '>' ~ m.content %}{% set n.all = n.all + [m] %}"
    "{% endfor %}{{ n.text }}{{ n.all[-1].role }}";

TEST(the_bounds_grow_with_the_conversation) {
    assert_ok(render(gathering, conversation(20000, 100)));
    assert_int_equal(text.count, 20000 * 106 + 4);
    assert_ok(render(gathering, conversation(50, 1000000)));
    assert_int_equal(text.count, 50 * 1000006 + 4);
    assert_ok(render("{% for m in messages %}{% for earlier in messages[:loop.index0] %}"
                     "{% if earlier.role == 'tool' %}!{% endif %}{% endfor %}{% endfor %}",
                     conversation(1500, 1)));
}

typedef struct {
    const jinja_template *parsed;
    const json_t *variables;
    char own[2];
    int right;
} shared_work;

static void *render_often(void *given) {
    shared_work *work = given;
    byte_buffer own = {0};
    for (int i = 0; i < 2000; i++)
        work->right += !template_render(work->parsed, work->variables, &own, NULL) &&
                       own.count == 4 && own.data[2] == work->own[0];
    free(own.data);
    return NULL;
}

TEST(threads_share_a_parsed_template) {
    static const char source[] = "{% set n = namespace(a='a' 'b' + x) %}{{ n.a + 'c' }}";
    jinja_template *parsed;
    shared_work work[4];
    pthread_t threads[4];
    assert_ok(template_parse(source, sizeof source - 1, &parsed, &error));
    for (int i = 0; i < 4; i++) {
        work[i] = (shared_work){parsed, .own = {(char)('0' + i)}};
        work[i].variables = json_pack("{ss}", "x", work[i].own);
        assert_int_equal(pthread_create(&threads[i], NULL, render_often, &work[i]), 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(work[i].right, 2000);
        json_decref((json_t *)work[i].variables);
    }
    template_destroy(parsed);
}
