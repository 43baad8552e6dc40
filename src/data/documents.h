/* The documents in a piece of a file. A document is a text file, or a row's field. */
#pragma once

#include "data/data_files.h"

/* A text file may come in several parts. No document is empty. */
typedef struct {
    const char *text;
    int64_t count;
    bool opens, closes; /* its document */
} document_part;

typedef struct {
    read_counts counts;
    bool is_not_utf8;           /* checked only with a tokenizer */
    orthic_error first_bad_row; /* of those that were skipped */
} piece_notes;

/* Adds to `notes`. Threads may call it at once. */
typedef orthic_status document_function(const document_part *part, void *user, orthic_error *error);
orthic_status documents_visit(const text_rules *rules, const file_piece *piece,
                              document_function *visit, void *user, piece_notes *notes,
                              orthic_error *error);

/* The notes of all pieces so far. Start from one with only its list set. */
typedef struct {
    data_files *list;
    int64_t documents;
    orthic_error first_bad_row;
} document_tally;

/* Also adds the counts and any remarks to the list. */
orthic_status tally_add(document_tally *tally, const text_rules *rules, data_file *file,
                        const piece_notes *notes, orthic_error *error);

/* At the end: refuses data whose rows were all skipped. */
orthic_status tally_check(const document_tally *tally, orthic_error *error);
