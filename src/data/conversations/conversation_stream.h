/* Turns files into conversations, on all threads and in the order of the files. */
#pragma once

#include "data/chat/chat_format.h"
#include "data/chat/row_chat.h"
#include "data/conversations/conversation_list.h"
#include "data/piece_stream.h"

/* Of the good rows. Lengths count inputs. Start from {0}. */
typedef struct {
    int64_t of_form[ROW_FORM_COUNT];
    int64_t cut, left_out; /* rows that are too long */
    int64_t longest;       /* the sequence_length at which no row is cut */
    int64_t shortest;      /* the least at which any row of the latest files is kept */
    unsigned notes;        /* a bit for each chat_note that has been remarked on */
} conversation_counts;

typedef struct {
    const char *path, *unit; /* as in file_piece */
    int64_t number;
    bool is_cut;
} row_place;

typedef struct {
    const stream_options *options; /* its rules have the conversation_fields */
    const conversation_rules *rules;
    const chat_format *format;
    int64_t max_length;
    /* These receive what is read. */
    conversation_list *list;
    conversation_counts *counts;
    byte_buffer *end_of_turn; /* int32_t, each once */
    /* For a preview, which keeps each conversation's tokens after the last one in the loss. */
    byte_buffer *places; /* NULL, or receives a row_place for each */
    int64_t most;        /* conversations in the list; 0 for no limit */
} conversation_stream;

/* Reads the files that have that use, and notes in `files` what they held. */
orthic_status conversation_stream_run(const conversation_stream *stream, data_files *files,
                                      file_use use, orthic_error *error);
