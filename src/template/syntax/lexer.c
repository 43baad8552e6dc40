#include "template/syntax/lexer.h"

#include "files/text.h"
#include "template/syntax/literals.h"
#include "template/text/strings.h"
#include "template/values/numbers.h"

typedef struct {
    runtime *r;
    const char *start, *at, *end; /* a NUL follows the end */
    token *last;
} lexer;

static void advance_to(lexer *l, const char *to) {
    for (; l->at < to; l->at++)
        l->r->line += *l->at == '\n';
}

static orthic_status add_token(lexer *l, token_kind kind, value content, const char *after) {
    token *added;
    TRY(runtime_allocate(l->r, 1, sizeof *added, &added));
    *added = (token){.kind = kind, .line = l->r->line, .content = content, .next = added};
    l->last = l->last->next = added;
    advance_to(l, after);
    return ORTHIC_OK;
}

static void skip_space(lexer *l) {
    for (const char *at = l->at; at < l->end && unicode_is_space(next_code_point(&at, l->end));)
        advance_to(l, at);
}

static bool starts_with(const char *at, const char *word) {
    return strncmp(at, word, strlen(word)) == 0;
}

/* What follows a tag whose closing has this sign, if any. */
static void trim_after(lexer *l, char sign, bool is_block) {
    if (sign == '-')
        skip_space(l);
    else if (sign != '+' && is_block && *l->at == '\n')
        advance_to(l, l->at + 1);
}

static bool is_name_byte(char c) {
    return c == '_' || is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static orthic_status read_symbol(lexer *l, int *open_brackets) {
    static const char *const pairs[] = {"//", "**", "==", "!=", ">=", "<=", NULL};
    const char c = *l->at;
    const int count = is_among(string_value(l->at, 2), pairs) ? 2 : 1;
    if (c & 0x80)
        return REFUSE(l->r, "a name that is not ASCII");
    if (count == 1 && (c == '\0' || !strchr("+-/*%~[](){}<>=.:|,", c)))
        return FAULT(l->r, "unexpected character '%c'", c ? c : '?');
    *open_brackets += (strchr("([{", c) != NULL) - (strchr(")]}", c) != NULL);
    return add_token(l, TOKEN_SYMBOL, string_value(l->at, count), l->at + count);
}

static orthic_status read_token(lexer *l, int *open_brackets) {
    const char *after = l->at;
    value content;
    if (*after == '"' || *after == '\'') {
        TRY(read_string_literal(l->r, &after, l->end, &content));
        return add_token(l, TOKEN_STRING, content, after);
    }
    if (is_digit(*after)) {
        TRY(read_number_literal(l->r, &after, &content));
        return add_token(l, TOKEN_NUMBER, content, after);
    }
    if (!is_name_byte(*after))
        return read_symbol(l, open_brackets);
    while (is_name_byte(*after))
        after++;
    content = string_between(l->at, after);
    /* Its body need not be made of tokens, so the parser would never get here. */
    if (l->last->kind == TOKEN_SYMBOL && is_word(l->last->content, "{%") && is_word(content, "raw"))
        return REFUSE(l->r, "the statement 'raw'");
    return add_token(l, TOKEN_NAME, content, after);
}

static orthic_status read_tag(lexer *l, bool is_block) {
    const char *closing = is_block ? "%}" : "}}";
    for (int open_brackets = 0;;) {
        skip_space(l);
        if (l->at == l->end)
            return FAULT(l->r, "expected '%s' before the end", closing);
        const char sign = *l->at;
        const bool has_sign = sign == '-' || (sign == '+' && is_block);
        if (open_brackets <= 0 && starts_with(l->at + has_sign, closing)) {
            TRY(add_token(l, TOKEN_SYMBOL, text_value(closing), l->at + has_sign + 2));
            trim_after(l, sign, is_block);
            return ORTHIC_OK;
        }
        TRY(read_token(l, &open_brackets));
    }
}

static orthic_status skip_comment(lexer *l) {
    const char *closing = memmem(l->at, (size_t)(l->end - l->at), "#}", 2);
    if (!closing)
        return FAULT(l->r, "a comment has no end");
    const char *sign = closing > l->at ? closing - 1 : closing;
    advance_to(l, closing + 2);
    trim_after(l, *sign, true);
    return ORTHIC_OK;
}

/* The text up to `tag`, without the whitespace that the tag takes away. */
static orthic_status read_data(lexer *l, const char *tag) {
    value data = string_between(l->at, tag), stripped;
    if (tag < l->end && (tag[2] == '-' || (tag[2] != '+' && tag[1] != '{'))) {
        const char *line = tag;
        TRY(string_strip(l->r, data, (value){.kind = VALUE_NONE}, RIGHT_SIDE, &stripped));
        while (line > string_end(stripped) && line[-1] != '\n')
            line--;
        if (tag[2] == '-')
            data = stripped;
        else if (line == l->start || line[-1] == '\n')
            data = string_between(l->at, line);
    }
    if (data.count > 0)
        return add_token(l, TOKEN_DATA, data, tag);
    advance_to(l, tag);
    return ORTHIC_OK;
}

/* Every line ends with LF, and the last one with nothing. */
static orthic_status copy_source(lexer *l, const char *source, int64_t count) {
    char *copy;
    int64_t kept = 0;
    TRY(runtime_allocate(l->r, count + 1, 1, &copy));
    for (int64_t i = 0; i < count; i++) {
        if (source[i] != '\r')
            copy[kept++] = source[i];
        else if (i + 1 == count || source[i + 1] != '\n')
            copy[kept++] = '\n';
    }
    kept -= kept > 0 && copy[kept - 1] == '\n';
    copy[kept] = '\0';
    l->start = l->at = copy, l->end = copy + kept;
    const int64_t valid = utf8_valid_length(copy, kept);
    if (valid == kept)
        return ORTHIC_OK;
    advance_to(l, copy + valid);
    return FAULT(l->r, "it is not UTF-8");
}

orthic_status tokenize(runtime *r, const char *source, int64_t count, const token **first) {
    token before = {0};
    lexer l = {.r = r, .last = &before};
    r->line = 1;
    TRY(copy_source(&l, source, count));
    while (l.at < l.end) {
        const char *tag = l.at;
        while (tag < l.end && !(*tag == '{' && (tag[1] == '{' || tag[1] == '%' || tag[1] == '#')))
            tag++;
        TRY(read_data(&l, tag));
        if (tag == l.end)
            break;
        l.at = tag + 2 + (tag[2] == '-' || tag[2] == '+');
        if (tag[1] == '#') {
            TRY(skip_comment(&l));
        } else {
            TRY(add_token(&l, TOKEN_SYMBOL, string_value(tag, 2), l.at));
            TRY(read_tag(&l, tag[1] == '%'));
        }
    }
    TRY(add_token(&l, TOKEN_END, text_value(""), l.end));
    *first = before.next;
    return ORTHIC_OK;
}
