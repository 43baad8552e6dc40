/* Conversations as tokens, each with a mask that says which of them are learned. */
#pragma once

#include "files/files.h"

/* The model predicts tokens[i] from those before it wherever in_loss[i]. That is never so for the
 * first token, and for at least one of the others. */
typedef struct {
    const int32_t *tokens;
    const uint8_t *in_loss;
    int64_t length, loss_count;
} conversation;

typedef struct {
    int64_t start, length, loss_count; /* `start` is in the list's tokens */
} conversation_entry;

/* Start from {0}. */
typedef struct {
    byte_buffer entries, tokens, in_loss; /* conversation_entry, int32_t, uint8_t */
} conversation_list;

static inline int64_t conversation_count(const conversation_list *list) {
    return list->entries.count / (int64_t)sizeof(conversation_entry);
}

static inline conversation conversation_at(const conversation_list *list, int64_t index) {
    const conversation_entry *entry = (const conversation_entry *)list->entries.data + index;
    return (conversation){.tokens = (const int32_t *)list->tokens.data + entry->start,
                          .in_loss = (const uint8_t *)list->in_loss.data + entry->start,
                          .length = entry->length,
                          .loss_count = entry->loss_count};
}

/* Copies it to the end of the list. */
orthic_status conversation_list_append(conversation_list *list, conversation more,
                                       orthic_error *error);
void conversation_list_free(conversation_list *list);
