/* Reads a text file or a pipe in pieces that can be tokenized apart from each other. */
#pragma once

#include "files/text.h"
#include "tokenizer/tokenizer.h"

/* How text becomes tokens. */
typedef struct {
    const text_tokenizer *tokenizer; /* NULL takes the bytes */
    const char *text_field;          /* of JSON Lines */
    bool raw_bytes;                  /* nothing is cleaned, and nothing is JSON */
} text_rules;

typedef struct {
    const char *path;
    byte_buffer text;
    bool is_json;       /* whole lines, each a document; otherwise a part of one document */
    int64_t first_line; /* counted from 1 */
    bool opens, closes; /* its file */
} text_piece;

typedef struct {
    const text_rules *rules;
    const char *path;
    FILE *stream;  /* NULL once all is read */
    bool is_named; /* by the user, not found in a folder */
    bool has_begun, is_json;
    int64_t lines;
    text_form form;
    byte_buffer raw, pending, trial;
    tokenizer_memory memory;
} piece_reader;

/* Start from one with only its rules set. It reads one file after another. */
orthic_status piece_reader_open(piece_reader *reader, const char *path, bool is_named,
                                orthic_error *error);
void piece_reader_free(piece_reader *reader);

/* Reuses the piece's buffer. The last piece of a file has `closes`. */
orthic_status piece_reader_next(piece_reader *reader, text_piece *piece, orthic_error *error);

/* Calls `on_text` for the document in each line of JSON, and names the line of a failure. */
typedef orthic_status document_function(const char *text, int64_t count, void *user,
                                        orthic_error *error);
orthic_status piece_each_document(const text_piece *piece, const char *text_field,
                                  document_function *on_text, void *user, orthic_error *error);
