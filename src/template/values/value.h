/* Python's values, as a template sees them. Only a namespace ever changes. */
#pragma once

#include <string.h>

#include "template/values/runtime.h"

typedef enum {
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_DICT,
    VALUE_RANGE,
    VALUE_KEYS,
    VALUE_VALUES,
    VALUE_ITEMS,
    VALUE_GENERATOR,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
    VALUE_METHOD,
} value_kind;

typedef struct value value;
struct value {
    value_kind kind;
    bool is_markup; /* a string that went through `safe` or `escape` */
    bool is_scoped; /* it points into a scope, and must not be stored where it could outlive that */
    bool is_fresh;  /* a method straight from its lookup, whose object the caller still has */
    int64_t count;  /* of bytes or items; a dict has its own */
    union {
        int64_t integer; /* also a bool, and a range's start */
        double real;
        const char
            *text; /* UTF-8, unterminated; also the name of a method or of what is undefined */
        const value *items;
        struct dictionary *dict; /* also of a view and a namespace */
        struct generator *generator;
        struct loop_state *loop;
        const struct node *macro;
        const struct builtin *function;
    };
    union {
        struct spare_room *spare; /* after a string or a list that `+` made */
        int64_t step;             /* of a range */
        struct activation *outer; /* of a macro: where it was defined */
    };
};

/* For "%.*s" in a message. */
#define SHOWN(string) (int)min_i64((string).count, 900), (string).text

static inline value string_value(const char *text, int64_t count) {
    return (value){.kind = VALUE_STRING, .count = count, .text = text};
}
static inline value text_value(const char *text) {
    return string_value(text, (int64_t)strlen(text));
}
static inline value undefined_value(value name) {
    return (value){.kind = VALUE_UNDEFINED, .count = name.count, .text = name.text};
}
static inline value int_value(int64_t integer) {
    return (value){.kind = VALUE_INT, .integer = integer};
}
static inline value bool_value(bool truth) { return (value){.kind = VALUE_BOOL, .integer = truth}; }
static inline value list_value(const value *items, int64_t count) {
    return (value){.kind = VALUE_LIST, .count = count, .items = items};
}

static inline bool is_integer(value v) { return v.kind == VALUE_INT || v.kind == VALUE_BOOL; }
static inline bool is_number(value v) { return is_integer(v) || v.kind == VALUE_FLOAT; }
static inline bool is_array(value v) { return v.kind == VALUE_LIST || v.kind == VALUE_TUPLE; }
static inline bool is_view(value v) { return v.kind >= VALUE_KEYS && v.kind <= VALUE_ITEMS; }

static inline bool same_string(value a, value b) {
    return a.count == b.count && memcmp(a.text, b.text, (size_t)a.count) == 0;
}

static inline bool is_word(value string, const char *word) {
    return (string.count == 0 || string.text[0] == word[0]) &&
           same_string(string, text_value(word));
}

/* In the order of insertion. */
typedef struct dictionary {
    value *keys, *values;
    int64_t count, capacity;
    int64_t *buckets; /* 2 * capacity positions or -1; NULL while it is small */
} dictionary;

/* `words` ends with NULL. */
bool is_among(value string, const char *const *words);
bool is_true(value v);
const char *type_name(value v);

/* Fails with "`user` cannot take a TYPE", or with the name of what is undefined. */
#define WRONG_TYPE(r, user, v) (describe_wrong_type(r, user, v), ORTHIC_BAD_DATA)
void describe_wrong_type(runtime *r, const char *user, value v);

/* Moves the output's bytes from `start` on into a string. */
orthic_status take_written(runtime *r, int64_t start, value *string);
