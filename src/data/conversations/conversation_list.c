#include "data/conversations/conversation_list.h"

#include <stdlib.h>

orthic_status conversation_list_append(conversation_list *list, conversation more,
                                       orthic_error *error) {
    const conversation_entry entry = {
        .start = list->in_loss.count, .length = more.length, .loss_count = more.loss_count};
    TRY(buffer_append(&list->tokens, more.tokens, more.length * (int64_t)sizeof(int32_t), error));
    TRY(buffer_append(&list->in_loss, more.in_loss, more.length, error));
    return buffer_append(&list->entries, &entry, sizeof entry, error);
}

void conversation_list_free(conversation_list *list) {
    free(list->entries.data);
    free(list->tokens.data);
    free(list->in_loss.data);
    *list = (conversation_list){0};
}
