#include "settings/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/sizes.h"
#include "files/c_locale.h"

#define TIME_UNITS "ba, sp, tok, ep, dur" /* in the order of time_unit */
enum { MAX_NAME = 64, MAX_NUMBER = 64, MOST_SLIPS = 3 };

static char plain(char c) { return (char)(c == '-' ? '_' : c); }

/* The edit distance, ignoring case. Exchanging two neighbours is one edit. */
static int64_t edit_distance(const char *a, const char *b) {
    const int64_t rows = min_i64((int64_t)strlen(a), MAX_NAME),
                  cols = min_i64((int64_t)strlen(b), MAX_NAME);
    int64_t cost[MAX_NAME + 1][MAX_NAME + 1];
    for (int64_t i = 0; i <= rows; i++)
        for (int64_t j = 0; j <= cols; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            const bool same = tolower((unsigned char)plain(a[i - 1])) == plain(b[j - 1]);
            cost[i][j] =
                min_i64(cost[i - 1][j - 1] + !same, 1 + min_i64(cost[i - 1][j], cost[i][j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = min_i64(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][cols];
}

static bool same_name(const char *given, const char *name) {
    for (; name && *given && plain(*given) == plain(*name); name++)
        given++;
    return name && !*given && !*name;
}

const option *option_find(option_table table, const char *name) {
    for (const option *o = table.options; o < table.options + table.count; o++)
        if (same_name(name, o->name) || same_name(name, o->alias))
            return o;
    return NULL;
}

/* Other trainers' names for our keys, where the edit distance would not find them. */
static const char *our_word_for(const char *name) {
    static const char *const pairs[][2] = {{"learning_rate", "lr"},
                                           {"steps", "num_iterations"},
                                           {"max_steps", "num_iterations"},
                                           {"max_iters", "num_iterations"},
                                           {"num_train_epochs", "epochs"},
                                           {"n_embd", "model_dim"},
                                           {"hidden_size", "model_dim"},
                                           {"block_size", "sequence_length"},
                                           {"seq_len", "sequence_length"},
                                           {"max_seq_len", "sequence_length"},
                                           {"global_train_batch_size", "batch_size"},
                                           {"momentum", "mu"},
                                           {"model", "init"},
                                           {"model_name_or_path", "init"},
                                           {"gradient_checkpointing", "recompute"},
                                           {"output", "out"},
                                           {"output_dir", "out"},
                                           {"grad_clip", "max_grad_norm"},
                                           {"eval_interval", "val_loss_every"}};
    for (int i = 0; i < COUNT_OF(pairs); i++)
        if (same_name(name, pairs[i][0]))
            return pairs[i][1];
    return name;
}

/* INT64_MAX unless the two are near: a slip in about every fourth letter, or a part of the name. */
static int64_t distance_if_near(const char *sought, const char *name) {
    const int64_t length = (int64_t)strlen(sought), distance = edit_distance(sought, name);
    if (length > 2 && strstr(name, sought)) /* as good as a slip or two */
        return min_i64(distance, 2);
    return distance <= min_i64(MOST_SLIPS, (length + 1) / 4) ? distance : INT64_MAX;
}

orthic_status option_refuse(const option_table *tables, int table_count, const char *noun,
                            const char *name, orthic_error *error) {
    const char *nearest = NULL, *ours = our_word_for(name);
    int64_t least = INT64_MAX;
    for (const option_table *table = tables; table < tables + table_count; table++)
        for (const option *o = table->options; o < table->options + table->count; o++) {
            const int64_t distance =
                              same_name(ours, o->name) ? -1 : distance_if_near(name, o->name),
                          of_alias = o->alias ? distance_if_near(name, o->alias) : INT64_MAX;
            if (min_i64(distance, of_alias) < least)
                least = min_i64(distance, of_alias),
                nearest = distance <= of_alias ? o->name : o->alias;
        }
    error_set(error, ORTHIC_INVALID, "unknown %s '%.200s'", noun, name);
    return nearest ? error_suffix(error, ORTHIC_INVALID, "; did you mean '%s'?", nearest)
                   : ORTHIC_INVALID;
}

/* Copies the characters that can belong to a number, and returns the rest. */
static const char *number_characters(const char *text, char digits[MAX_NUMBER]) {
    int count = 0;
    for (; count < MAX_NUMBER - 1; text++) {
        const bool after_digit = count > 0 && isdigit((unsigned char)digits[count - 1]);
        if (*text == '_' && after_digit && isdigit((unsigned char)text[1]))
            continue;
        const bool exponent =
            tolower((unsigned char)*text) == 'e' && text[1] && strchr("+-0123456789", text[1]);
        if (!exponent && (!*text || !strchr("+-.0123456789", *text)))
            break;
        digits[count++] = *text;
    }
    digits[count] = '\0';
    return text;
}

const char *parse_number(const char *text, double *value) {
    char digits[MAX_NUMBER], *end;
    const char *rest = number_characters(text, digits);
    const locale_t callers = c_locale_enter();
    *value = strtod(digits, &end);
    c_locale_leave(callers);
    return end > digits && !*end && isfinite(*value) ? rest : NULL;
}

static bool parse_bounded(const option *o, const char *text, double *value) {
    const char *rest = parse_number(text, value);
    return rest && !*rest && *value >= o->least && *value <= o->most;
}

/* Plain digits keep all 64 bits; forms like 1e6 go through a double. */
static bool parse_integer(const option *o, const char *text, int64_t *value) {
    char digits[MAX_NUMBER], *end;
    double real;
    if (!parse_bounded(o, text, &real) || real != floor(real) || fabs(real) >= 0x1p63)
        return false;
    number_characters(text, digits);
    *value = strtoll(digits, &end, 10);
    if (*end)
        *value = (int64_t)real;
    return true;
}

/* Word `index` of a list, and its length; NULL past the end. */
static const char *word_at(const char *list, int index, size_t *length) {
    for (; list && index > 0; index--)
        list = strchr(list, ',') ? strchr(list, ',') + 2 : NULL;
    *length = list ? strcspn(list, ",") : 0;
    return list;
}

static int place_in(const char *list, const char *text) {
    size_t length;
    const char *word;
    for (int i = 0; (word = word_at(list, i, &length)); i++)
        if (strlen(text) == length && strncasecmp(word, text, length) == 0)
            return i;
    return -1;
}

static int place_of_choice(const option *o, const char *text) {
    const int synonym = place_in(o->synonyms, text);
    if (synonym % 2 != 0)
        return place_in(o->choices, text);
    size_t length;
    char word[MAX_NAME];
    const char *meant = word_at(o->synonyms, synonym + 1, &length);
    snprintf(word, sizeof word, "%.*s", (int)length, meant);
    return place_in(o->choices, word);
}

static bool parse_time(const char *text, time_span *time) {
    const char *rest = parse_number(text, &time->amount);
    const int unit = !rest   ? -1
                     : *rest ? place_in(TIME_UNITS, rest + strspn(rest, " "))
                             : UNIT_STEPS;
    time->unit = (time_unit)unit;
    return unit >= 0 && time->amount >= 0 &&
           (unit == UNIT_DURATION || time->amount == floor(time->amount));
}

static bool is_unset(const option *o, const void *field) {
    return o->is_optional &&
           (o->kind == OPTION_CHOICE ? *(const int *)field < 0 : isnan(*(const double *)field));
}

static int longest_text(const option *o) {
    return o->most > 0 && o->most < OPTION_TEXT_BYTES ? (int)o->most : OPTION_PATH_BYTES - 1;
}

static bool append_item(option_list *list, const char *text) {
    if (list->count == MAX_LIST_ITEMS)
        return false;
    list->items[list->count++] = text;
    return true;
}

static bool parse_into(const option *o, const char *text, void *field) {
    if (o->is_optional && (!*text || strcmp(text, "null") == 0)) {
        if (o->kind == OPTION_CHOICE)
            *(int *)field = -1;
        else
            *(double *)field = NAN; /* a time starts with its amount */
        return true;
    }
    switch (o->kind) {
    case OPTION_INTEGER: return parse_integer(o, text, field);
    case OPTION_REAL: return parse_bounded(o, text, field);
    case OPTION_CHOICE: return (*(int *)field = place_of_choice(o, text)) >= 0;
    case OPTION_TIME: return parse_time(text, field);
    case OPTION_LIST: return append_item(field, text);
    case OPTION_STRING: *(const char **)field = text; return true;
    case OPTION_TEXT:
        return *text && snprintf(field, OPTION_TEXT_BYTES, "%s", text) <= longest_text(o);
    default: {
        const int place = place_in("false, true, no, yes, off, on, 0, 1", text);
        *(bool *)field = place % 2 == 1;
        return place >= 0;
    }
    }
}

orthic_status option_parse(const option *o, const char *text, void *values, orthic_error *error) {
    if (parse_into(o, text, (char *)values + o->offset))
        return ORTHIC_OK;
    const bool has_comma = o->kind <= OPTION_REAL && strchr(text, ',');
    return FAIL(error, ORTHIC_INVALID, "%s is '%.200s'; it must be %s%s", o->name, text,
                option_allowed(o).text, has_comma ? ", written without commas" : "");
}

void options_apply_presets(option_table table, void *values) {
    for (const option *o = table.options; o < table.options + table.count; o++)
        if (o->preset)
            option_parse(o, o->preset, values, NULL);
}

static option_text real_text(double value) {
    option_text result;
    const locale_t callers = c_locale_enter();
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(result.text, sizeof result.text, "%.*g", digits, value);
        if (strtod(result.text, NULL) == value)
            break;
    }
    c_locale_leave(callers);
    return result;
}

option_text option_format(const option *o, const void *values) {
    const void *field = (const char *)values + o->offset;
    option_text result;
    size_t length = sizeof result.text;
    const char *text = field;
    if (is_unset(o, field))
        return (option_text){""};
    if (o->kind == OPTION_REAL)
        return real_text(*(const double *)field);
    if (o->kind == OPTION_TIME) {
        const time_span *time = field;
        const char *unit = word_at(TIME_UNITS, (int)time->unit, &length);
        snprintf(result.text, sizeof result.text, "%.40s%.*s", real_text(time->amount).text,
                 (int)length, unit);
        return result;
    }
    if (o->kind == OPTION_SWITCH)
        text = *(const bool *)field ? "true" : "false";
    if (o->kind == OPTION_CHOICE)
        text = word_at(o->choices, *(const int *)field, &length);
    if (o->kind == OPTION_STRING)
        text = *(const char *const *)field;
    if (o->kind == OPTION_INTEGER)
        snprintf(result.text, sizeof result.text, "%" PRId64, *(const int64_t *)field);
    else
        snprintf(result.text, sizeof result.text, "%.*s",
                 (int)length - (length == sizeof result.text), text ? text : "");
    return result;
}

option_text option_allowed(const option *o) {
    option_text result = {"true or false"};
    const char *noun = o->kind == OPTION_INTEGER ? "a whole number" : "a number";
    if (o->kind == OPTION_CHOICE)
        snprintf(result.text, sizeof result.text, "one of %s", o->choices);
    else if (o->kind == OPTION_TIME)
        result = (option_text){"a time: a whole number of ba (steps, the default), sp, tok or ep, "
                               "or a share like 0.1dur"};
    else if (o->kind == OPTION_LIST)
        snprintf(result.text, sizeof result.text, "given at most %d times", MAX_LIST_ITEMS);
    else if (o->kind == OPTION_TEXT || o->kind == OPTION_STRING)
        snprintf(result.text, sizeof result.text, "text of 1 to %d bytes", longest_text(o));
    else if (o->kind != OPTION_SWITCH && isinf(o->most))
        snprintf(result.text, sizeof result.text, "%s, at least %.40s", noun,
                 real_text(o->least).text);
    else if (o->kind != OPTION_SWITCH)
        snprintf(result.text, sizeof result.text, "%s from %.40s to %.40s", noun,
                 real_text(o->least).text, real_text(o->most).text);
    return result;
}
