/* Tables of named, typed values in a struct: the trainer's settings, and each command's flags. */
#pragma once

#include "base/error.h"

enum { OPTION_TEXT_BYTES = 8192, OPTION_PATH_BYTES = 2048 };
typedef struct {
    char text[OPTION_TEXT_BYTES];
} option_text;

enum { MAX_LIST_ITEMS = 32 };
typedef struct {
    const char *items[MAX_LIST_ITEMS];
    int64_t count;
} option_list;

typedef enum { UNIT_STEPS, UNIT_SEQUENCES, UNIT_TOKENS, UNIT_EPOCHS, UNIT_DURATION } time_unit;
typedef struct {
    double amount;
    time_unit unit;
} time_span;

typedef enum {
    OPTION_INTEGER, /* int64_t, from `least` to `most` */
    OPTION_REAL,    /* double, likewise */
    OPTION_SWITCH,  /* bool */
    OPTION_CHOICE,  /* int: the place of a word in `choices` */
    OPTION_TEXT,    /* option_text, of up to `most` bytes if that fits; or else of a path's */
    OPTION_STRING,  /* const char *: points to the given text, of any length */
    OPTION_TIME,    /* time_span */
    OPTION_LIST,    /* option_list: each use of the flag adds a text, as for OPTION_STRING */
} option_kind;

typedef struct {
    const char *name;
    option_kind kind;
    size_t offset;
    double least, most;
    const char *choices;  /* "one, two, three" */
    const char *synonyms; /* NULL, or pairs of another word and its choice: "uno, one" */
    bool is_optional;     /* then "" is a value too: NaN, or -1 for a choice */
    const char *preset;   /* the default, as text; NULL leaves the value as it is */
    const char *help;
    int traits;          /* the table's own */
    const char *alias;   /* another name, or NULL */
    const char *heading; /* in the help, before this option; or NULL */
} option;

typedef struct {
    const option *options;
    int64_t count;
} option_table;

/* `_` and `-` are the same in a name. NULL if there is no such option. */
const option *option_find(option_table table, const char *name);

/* Refuses an unknown `noun`, and suggests the nearest name in the tables if that is near. */
orthic_status option_refuse(const option_table *tables, int table_count, const char *noun,
                            const char *name, orthic_error *error);

orthic_status option_parse(const option *o, const char *text, void *values, orthic_error *error);
void options_apply_presets(option_table table, void *values);

/* The shortest text that parses to the same value. */
option_text option_format(const option *o, const void *values);

/* What values are allowed, such as "a number from 0 to 1". */
option_text option_allowed(const option *o);

/* A finite number at the start of `text`, with `_` allowed between digits. Returns what follows
 * it, or NULL if there is none. */
const char *parse_number(const char *text, double *value);
