/* A parsed template. */
#pragma once

#include "template/values/value.h"

/* After each kind: its children, and the fields that it uses. */
typedef enum {
    NODE_CONSTANT,  /* constant */
    NODE_NAME,      /* name, hops, slot */
    NODE_LIST,      /* items */
    NODE_TUPLE,     /* items */
    NODE_DICT,      /* keys and values in turn */
    NODE_ATTRIBUTE, /* object; name */
    NODE_ITEM,      /* object, key */
    NODE_SLICE,     /* object, start, stop, step */
    NODE_CALL,      /* callee, arguments */
    NODE_FILTER,    /* operand, arguments; name, function */
    NODE_TEST,      /* the same */
    NODE_KEYWORD,   /* an argument's value; name */
    NODE_SPREAD,    /* the dict after ** */
    NODE_SIGN,      /* operand; variant: whether it is minus */
    NODE_NOT,       /* operand */
    NODE_AND,       /* left, right */
    NODE_OR,        /* left, right */
    NODE_OPERATION, /* left, right; variant: an `operation` */
    NODE_COMPARE,   /* left, operands */
    NODE_OPERAND,   /* right; variant: a `comparison` */
    NODE_CHOICE,    /* condition, value, and any other value */
    NODE_CAPTURE,   /* a scope, whose output is the value */

    NODE_OUTPUT,    /* expression; variant: whether it must be a string */
    NODE_BODY,      /* statements */
    NODE_SCOPE,     /* parameters, then a body or a condition; symbols, variant: is `generation` */
    NODE_PARAMETER, /* target, and any default */
    NODE_IF,        /* conditions and bodies in turn, and any last body */
    NODE_FOR,       /* iterable; scopes of the body, the condition and `else`, or empty bodies */
    NODE_SET,       /* value, target */
    NODE_MACRO, /* scope, target; name, slot_count, variant: whether it is in the outermost scope */
    NODE_BREAK,
    NODE_CONTINUE,
} node_kind;

/* What a name holds when its scope is entered. */
typedef enum { STARTS_UNDEFINED, STARTS_AS_VARIABLE, STARTS_AS_OUTER } symbol_start;

typedef struct symbol {
    value name;
    int level, slot; /* the macros around it, and its place among the slots of the innermost */
    symbol_start start;
    const struct symbol *outer;
    struct symbol *next;
} symbol;

typedef struct node {
    node_kind kind;
    int line, variant;
    int height; /* of the tree below, which bounds the recursion of whatever walks it */
    int child_count;
    struct node *first, *last, *next;
    union {
        value constant, name;
    };
    union {
        struct {
            int hops, slot; /* hops are macros outwards */
        };
        const struct builtin *function; /* NULL if there is no such */
        symbol *symbols;
        int slot_count;
    };
} node;
