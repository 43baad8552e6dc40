/* From one row to the tokens of its prompt, and the answer that it expects. */
#pragma once

#include "data/chat/row_chat.h"
#include "generate/loaded_model.h"
#include "orthic/generate.h"

/* Start from prompt_encoder_open. The results are those of the latest row. */
typedef struct {
    orthic_model *model;
    conversation_rules rules;
    bool has_fields_of_run; /* then a row that lacks them may have a known form */
    const char *text_field; /* or NULL */
    bool needs_answers;
    tokenizer_memory memory;
    byte_buffer rendering;

    byte_buffer tokens; /* int32_t */
    const turn_closing *closing;
    const added_token *typed; /* as typed_special gives it */
    bool is_empty;            /* the last message has no text */
    json_t *expected;         /* a string, if it `needs_answers` */
    /* The failure is the model's, so it would be the same for any row. */
    bool blames_model;
} prompt_encoder;

/* It refers to the options' texts. Close it after a failure too. */
orthic_status prompt_encoder_open(orthic_model *model, const orthic_generate_options *options,
                                  bool needs_answers, prompt_encoder *made, orthic_error *error);
void prompt_encoder_close(prompt_encoder *encoder);

/* The fields by which a table or a folder's file is known to hold prompts. */
field_list prompt_fields(const prompt_encoder *encoder);

/* A bad row is ORTHIC_BAD_DATA. The row may be changed. `has_structs` as in file_piece. */
orthic_status prompt_encode(prompt_encoder *encoder, json_t *row, bool has_structs,
                            orthic_error *error);
