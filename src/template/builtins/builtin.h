/* What filters, tests, methods and global functions have in common. */
#pragma once

#include "template/values/value.h"

enum { MOST_PARAMETERS = 4, VARIADIC = -1 };

typedef struct {
    const value *positional;
    int64_t count;
    const value *keywords; /* a name and a value in turn; no name comes twice */
    int64_t keyword_count;
} call_arguments;

typedef struct {
    const struct builtin *called;
    value self;                          /* what is filtered or tested, or a method's object */
    const value *given[MOST_PARAMETERS]; /* by parameter; NULL if left out */
    const call_arguments *all;
} invocation;

/* A table of them ends with a row that has no name. */
typedef struct builtin {
    const char *name;
    /* NULL if jinja2 has it and the subset lacks it. */
    orthic_status (*run)(runtime *r, const invocation *call, value *made);
    int variant;  /* for the rows that share a function */
    int required; /* of the parameters; or VARIADIC, and then it reads `all` */
    const char *parameters[MOST_PARAMETERS]; /* "" for one that cannot be given by name */
} builtin;

const builtin *builtin_find(const builtin *table, value name);
/* `role` is "filter", "test", "method" or "function", for messages. */
orthic_status builtin_call(runtime *r, const builtin *called, const char *role, value self,
                           const call_arguments *arguments, value *made);

static inline value given_or(const invocation *call, int parameter, value absent) {
    return call->given[parameter] ? *call->given[parameter] : absent;
}
static inline value given_or_none(const invocation *call, int parameter) {
    return given_or(call, parameter, (value){.kind = VALUE_NONE});
}
static inline bool given_true(const invocation *call, int parameter) {
    return is_true(given_or_none(call, parameter));
}

/* Leaves `integer` as it is if the parameter was left out. */
orthic_status given_integer(runtime *r, const invocation *call, int parameter, int64_t *integer);
