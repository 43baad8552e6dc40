#include "template/values/value.h"

bool is_among(value string, const char *const *words) {
    while (*words && !is_word(string, *words))
        words++;
    return *words != NULL;
}

bool is_true(value v) {
    switch (v.kind) {
    case VALUE_UNDEFINED:
    case VALUE_NONE: return false;
    case VALUE_BOOL:
    case VALUE_INT: return v.integer != 0;
    case VALUE_FLOAT: return v.real != 0;
    case VALUE_STRING:
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_RANGE: return v.count > 0;
    default: return v.kind == VALUE_DICT || is_view(v) ? v.dict->count > 0 : true;
    }
}

const char *type_name(value v) {
    static const char *const names[] = {"an undefined value",
                                        "None",
                                        "a bool",
                                        "an int",
                                        "a float",
                                        "a string",
                                        "a list",
                                        "a tuple",
                                        "a dict",
                                        "a range",
                                        "a dict's keys",
                                        "a dict's values",
                                        "a dict's items",
                                        "a generator",
                                        "a namespace",
                                        "a loop",
                                        "a macro",
                                        "a function",
                                        "a method"};
    return v.is_markup ? "a string marked safe" : names[v.kind];
}

void describe_wrong_type(runtime *r, const char *user, value v) {
    if (v.kind == VALUE_UNDEFINED && v.count > 0)
        error_set(r->error, ORTHIC_BAD_DATA, "'%.*s' is undefined", SHOWN(v));
    else
        error_set(r->error, ORTHIC_BAD_DATA, "%s cannot take %s", user, type_name(v));
}

orthic_status take_written(runtime *r, int64_t start, value *string) {
    const int64_t count = r->text->count - start;
    char *text;
    *string = text_value("");
    if (count == 0)
        return ORTHIC_OK;
    TRY(runtime_allocate(r, count, 1, &text));
    *string = string_value(memcpy(text, r->text->data + start, (size_t)count), count);
    r->text->data[r->text->count = start] = '\0';
    return ORTHIC_OK;
}
