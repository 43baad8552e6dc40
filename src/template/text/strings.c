#include "template/text/strings.h"

orthic_status string_seek(runtime *r, value string, int64_t index, const char **at) {
    const char *end = string_end(string), *start = index < 0 ? end : string.text;
    for (*at = start; index > 0 && *at < end; index--)
        next_code_point(at, end);
    for (; index < 0 && *at > string.text; index++)
        previous_code_point(string.text, at);
    return spend_on_bytes(r, *at > start ? *at - start : start - *at);
}

orthic_status string_find(runtime *r, value string, value part, bool last, const char **found) {
    *found = NULL;
    if (part.count > string.count)
        return ORTHIC_OK;
    if (part.count == 0) {
        *found = last ? string_end(string) : string.text;
        return ORTHIC_OK;
    }
    if (!last) {
        *found = memmem(string.text, (size_t)string.count, part.text, (size_t)part.count);
        return spend_on_bytes(r, *found ? *found - string.text + part.count : string.count);
    }
    int64_t at = string.count - part.count;
    for (; at >= 0 && !*found; at--) {
        if (string.text[at] != part.text[0])
            continue;
        TRY(spend_on_bytes(r, part.count));
        if (memcmp(string.text + at, part.text, (size_t)part.count) == 0)
            *found = string.text + at;
    }
    return spend_on_bytes(r, string.count - at);
}

static bool is_stripped(uint32_t code, value characters) {
    if (characters.kind == VALUE_NONE)
        return unicode_is_space(code);
    for (const char *at = characters.text; at < string_end(characters);)
        if (next_code_point(&at, string_end(characters)) == code)
            return true;
    return false;
}

orthic_status string_strip(runtime *r, value string, value characters, int sides, value *made) {
    const char *start = string.text, *end = string_end(string);
    if (characters.kind != VALUE_NONE && characters.kind != VALUE_STRING)
        return WRONG_TYPE(r, "strip", characters);
    if (string.is_markup && characters.kind != VALUE_NONE)
        return REFUSE(r, "stripping given characters from %s", type_name(string));
    for (const char *at = start; sides & LEFT_SIDE && at < end; start = at) {
        TRY(spend_on_bytes(r, characters.count));
        if (!is_stripped(next_code_point(&at, end), characters))
            break;
    }
    for (const char *at = end; sides & RIGHT_SIDE && at > start; end = at) {
        TRY(spend_on_bytes(r, characters.count));
        if (!is_stripped(previous_code_point(start, &at), characters))
            break;
    }
    *made = string_between(start, end);
    made->is_markup = string.is_markup;
    return ORTHIC_OK;
}

/* The first or last run of whitespace, or the separator. Its text is NULL if there is none. */
static orthic_status find_gap(runtime *r, value rest, value separator, bool last, value *gap) {
    *gap = string_value(NULL, separator.count);
    if (separator.kind == VALUE_STRING)
        return string_find(r, rest, separator, last, &gap->text);
    const char *end = string_end(rest), *at = last ? end : rest.text;
    while (at != (last ? rest.text : end) && !gap->text) {
        const char *before = at;
        if (unicode_is_space(last ? previous_code_point(rest.text, &at)
                                  : next_code_point(&at, end)))
            *gap = last ? string_between(at, before) : string_between(before, at);
    }
    return spend_on_bytes(r, last ? end - at : at - rest.text);
}

/* Only counts if `parts` is NULL. */
static orthic_status cut_parts(runtime *r, value rest, value separator, int64_t most, bool from_end,
                               value *parts, int64_t *count) {
    for (*count = 0;;) {
        value gap = {0};
        if (separator.kind == VALUE_NONE) {
            TRY(string_strip(r, rest, separator, from_end ? RIGHT_SIDE : LEFT_SIDE, &rest));
            if (rest.count == 0)
                return ORTHIC_OK;
        }
        if (*count != most)
            TRY(find_gap(r, rest, separator, from_end, &gap));
        value part = rest;
        if (gap.text) {
            const value before = string_between(rest.text, gap.text),
                        after = string_between(string_end(gap), string_end(rest));
            part = from_end ? after : before, rest = from_end ? before : after;
        }
        if (parts)
            parts[from_end ? -1 - *count : *count] = part;
        ++*count;
        if (!gap.text)
            return ORTHIC_OK;
    }
}

orthic_status string_split(runtime *r, value string, value separator, int64_t most, bool from_end,
                           value *list) {
    value *parts;
    int64_t count;
    if (separator.kind != VALUE_NONE && separator.kind != VALUE_STRING)
        return WRONG_TYPE(r, "split", separator);
    if (separator.kind == VALUE_STRING && separator.count == 0)
        return FAULT(r, "split cannot take an empty separator");
    TRY(cut_parts(r, string, separator, most, from_end, NULL, &count));
    TRY(runtime_allocate(r, count, sizeof *parts, &parts));
    *list = list_value(parts, count);
    return cut_parts(r, string, separator, most, from_end, parts + (from_end ? count : 0), &count);
}

static value next_line(const char **at, const char *end, bool keep_end) {
    const char *start = *at, *stop = *at;
    while (*at < end && !unicode_ends_line(next_code_point(at, end)))
        stop = *at;
    *at += *at < end && stop[0] == '\r' && stop[1] == '\n';
    return string_between(start, keep_end ? *at : stop);
}

orthic_status string_lines(runtime *r, value string, bool keep_ends, value *list) {
    const char *end = string_end(string), *at = string.text;
    value *lines;
    int64_t count = 0;
    TRY(spend(r, string.count));
    for (; at < end; count++)
        next_line(&at, end, keep_ends);
    TRY(runtime_allocate(r, count, sizeof *lines, &lines));
    *list = list_value(lines, count);
    for (at = string.text; at < end;)
        *lines++ = next_line(&at, end, keep_ends);
    return ORTHIC_OK;
}

orthic_status string_replace(runtime *r, value string, value old, value replacement, int64_t most,
                             value *made) {
    const char *at = string.text, *end = string_end(string), *found;
    const int64_t start = r->text->count;
    int64_t done = 0;
    for (; done != most; done++) {
        TRY(string_find(r, string_between(at, end), old, false, &found));
        if (!found || (old.count == 0 && done > 0 && at == end))
            break;
        if (old.count == 0 && done > 0)
            next_code_point(&found, end);
        TRY(output_bytes(r, at, found - at));
        TRY(output_bytes(r, replacement.text, replacement.count));
        at = found + old.count;
    }
    *made = string_between(at, end);
    if (done == 0)
        return ORTHIC_OK;
    TRY(output_bytes(r, at, end - at));
    return take_written(r, start, made);
}

static bool starts_word_after(uint32_t code, case_style style) {
    if (style == METHOD_TITLE)
        return (code | 0x20) < 'a' || (code | 0x20) > 'z';
    return style == FILTER_TITLE &&
           (unicode_is_space(code) || (code > 0 && code < 0x80 && strchr("-({[<", (int)code)));
}

orthic_status string_change_case(runtime *r, value string, case_style style, value *made) {
    const int64_t start = r->text->count;
    bool starts_word = style != ALL_LOWER;
    for (const char *at = string.text; at < string_end(string);) {
        const uint32_t code = next_code_point(&at, string_end(string));
        const letter_case capital = style == CAPITALIZED ? TITLE_CASE : UPPER_CASE;
        uint32_t changed = code;
        if (!unicode_change_case(&changed,
                                 starts_word || style == ALL_UPPER ? capital : LOWER_CASE) ||
            (style == METHOD_TITLE && code >= 0x80))
            return REFUSE(r, "changing the case of U+%04X", (unsigned)code);
        TRY(write_code_point(r, changed));
        starts_word = starts_word_after(code, style);
    }
    TRY(take_written(r, start, made));
    made->is_markup = string.is_markup && style != FILTER_TITLE;
    return ORTHIC_OK;
}

orthic_status string_escape(runtime *r, value string, value *made) {
    static const char *const escapes[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
    *made = string;
    for (int i = 0; i < COUNT_OF(escapes) && !string.is_markup; i++)
        TRY(string_replace(r, *made, text_value(escapes[i][0]), text_value(escapes[i][1]), -1,
                           made));
    made->is_markup = true;
    return ORTHIC_OK;
}
