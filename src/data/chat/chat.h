/* One conversation as a chat template takes it. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "files/document.h"

/* Start from {0}. */
typedef struct {
    json_t *messages;
    json_t *variables;      /* the row's own for the template, such as `tools` */
    byte_buffer is_learned; /* a bool for each message; only an assistant's can be */
} chat;

static inline void chat_free(chat *self) {
    json_decref(self->messages);
    json_decref(self->variables);
    free(self->is_learned.data);
}

static inline bool has_role(const json_t *message, const char *role) {
    return json_is_text(json_object_get(message, "role"), role);
}

static inline bool is_blank(const char *text, int64_t count) {
    return count == 0 || (int64_t)strspn(text, " \t\r\n") >= count;
}

/* `failures` are those of jansson's calls, which fail only without memory. */
static inline orthic_status chat_check_memory(int failures, orthic_error *error) {
    return failures ? FAIL(error, ORTHIC_NO_MEMORY, "no memory for a conversation") : ORTHIC_OK;
}
