#include "data/rows/row_forms.h"

form_columns columns_of_form(row_form form) {
    static const form_columns columns[ROW_FORM_COUNT] = {
        [FORM_MESSAGES] = {.first = "messages"},
        [FORM_SHAREGPT] = {.first = "conversations"},
        [FORM_PROMPT_COMPLETION] = {.first = "prompt", .second = "completion"},
        [FORM_ALPACA] = {.first = "instruction", .second = "output"}};
    return columns[form];
}

row_form form_of_row(const json_t *row) {
    row_form with_nulls = FORM_NONE;
    for (row_form form = FORM_MESSAGES; form <= FORM_ALPACA; form++) {
        const form_columns columns = columns_of_form(form);
        const json_t *first = json_object_get(row, columns.first),
                     *second = columns.second ? json_object_get(row, columns.second) : first;
        if (!json_is_unset(first) && !json_is_unset(second))
            return form;
        if (first && second && with_nulls == FORM_NONE)
            with_nulls = form;
    }
    return with_nulls;
}

row_form form_of_prompt(const json_t *row) {
    const row_form whole = form_of_row(row);
    if (whole != FORM_NONE && !json_is_unset(json_object_get(row, columns_of_form(whole).first)))
        return whole;
    for (row_form form = FORM_MESSAGES; form <= FORM_ALPACA; form++)
        if (!json_is_unset(json_object_get(row, columns_of_form(form).first)))
            return form;
    return FORM_NONE;
}

orthic_status suggest_conversations(const json_t *row, orthic_error *message) {
    return error_suffix(message, ORTHIC_BAD_DATA, "%s",
                        form_of_row(row) != FORM_NONE
                            ? "; to read it as conversations, train with --config chat"
                            : "; for conversations, set --prompt_field and --completion_field");
}

field_list conversation_fields(const char *prompt_field, const char *completion_field) {
    if (*prompt_field)
        return (field_list){
            .purpose = FIELDS_NAMED,
            .names = {prompt_field, completion_field, "tools", "chat_template_kwargs"},
            .count = 4,
            .key_count = 2};
    return (field_list){.purpose = FIELDS_OF_FORMS,
                        .names = {"messages", "conversations", "completion", "instruction",
                                  "prompt", "input", "output", "history", "system", "tools",
                                  "chat_template_kwargs"},
                        .count = 11,
                        .key_count = 4};
}
