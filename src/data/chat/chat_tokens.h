/* From a conversation to its tokens and its mask, within a length. */
#pragma once

#include "data/chat/chat_format.h"
#include "data/chat/turn_window.h"

/* What the user should know about a conversation that is good. */
typedef enum {
    NOTE_LACKS_SYSTEM, /* the template leaves these out */
    NOTE_LACKS_USER,
    NOTE_LACKS_RESULT,
    NOTE_LACKS_CALLS,
    NOTE_LACKS_TOOLS,
    NOTE_EMPTY_PROMPT,
    NOTE_TYPED_SPECIAL,
    NOTE_END_APPENDED, /* the end-of-text token follows a last turn that nothing else ends */
    CHAT_NOTE_COUNT
} chat_note;

/* Lengths here count inputs, which are the tokens before the one that is predicted. */
typedef struct {
    int64_t length;           /* tokens that are kept; 0 if none in the loss is within the limit */
    int64_t loss_count;       /* of those */
    int64_t first_length;     /* the inputs before the first token in the loss */
    int64_t whole_length;     /* and before the last one */
    unsigned notes;           /* a bit for each chat_note */
    const added_token *typed; /* of NOTE_TYPED_SPECIAL */
} chat_shape;

/* One thread's. Start from one with only its first four fields set. */
typedef struct {
    const chat_format *format;
    tokenizer_memory *memory;
    int64_t max_length;
    bool keeps_tail; /* of a conversation that fits: the tokens after the last one in the loss */

    byte_buffer tokens, in_loss; /* int32_t, uint8_t: of the latest conversation */
    byte_buffer end_tokens;      /* int32_t: those that end its turns */
    byte_buffer ends;            /* int64_t: where each token ends in the text */
    turn_finder finder;
    turn_window window;
} chat_encoder;

void chat_encoder_free(chat_encoder *encoder);

/* A bad conversation is ORTHIC_BAD_DATA. Its messages may be changed. */
orthic_status chat_encode(chat_encoder *encoder, const chat *conversation, chat_shape *shape,
                          orthic_error *error);
