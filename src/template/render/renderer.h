/* The state of one render: the slots of names, and the stack that holds them. */
#pragma once

#include "template/syntax/tree.h"

enum { STACK_VALUES = 8192 };

/* The slots of the code outside macros, or of one call of a macro. */
typedef struct activation {
    value *slots;
    struct activation *outer; /* where the macro was defined */
} activation;

typedef enum { GOES_ON, BREAKS, CONTINUES } loop_flow;

typedef struct renderer {
    runtime *r;
    value variables;
    value *stack; /* of STACK_VALUES */
    int64_t stack_used;
    activation *active;
    loop_flow flow;
    /* Statements hold expressions, which run statements again through macros. */
    orthic_status (*execute)(struct renderer *m, const node *statement);
} renderer;

/* Uninitialised. The caller restores `stack_used`, unless it fails. */
orthic_status stack_take(renderer *m, int64_t count, value **taken);

static inline value *slot_at(const renderer *m, int hops, int slot) {
    const activation *holder = m->active;
    for (; hops > 0; hops--)
        holder = holder->outer;
    return &holder->slots[slot];
}

/* Gives the scope's names their first values. */
orthic_status enter_scope(renderer *m, const node *scope);
/* To a name, a namespace's attribute, or a tuple of targets. */
orthic_status assign(renderer *m, const node *target, value v);
