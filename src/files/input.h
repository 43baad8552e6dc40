/* The bytes of a file or a pipe, decompressed as they are read. */
#pragma once

#include "files/files.h"

/* Start from {0}, which is closed. */
typedef struct {
    const char *path; /* NULL while closed */
    int file;
    struct gzFile_s *gzip;   /* owns the descriptor, and feeds the archive */
    struct archive *archive; /* both are NULL if the bytes are taken as they are stored */
    const char *compression; /* such as "gzip", or NULL; it outlives the stream */
    byte_buffer stored;      /* the block that libarchive is working on */
    int64_t stored_bytes, passed_bytes, bytes; /* into zlib, from it to libarchive, and out */
    int read_errno;
    const char *gzip_fault;
    bool has_ended;
} input_stream;

/* Compression is known by its first bytes, whatever the name. Close after a failure too. */
orthic_status input_open(input_stream *input, const char *path, bool decompress,
                         orthic_error *error);
void input_close(input_stream *input);

/* Appends `count` bytes, or the rest. A signal that ends the wait on a pipe is a failure. */
orthic_status input_read(input_stream *input, int64_t count, byte_buffer *to, orthic_error *error);

/* Refuses a file of which `stored_bytes` have given more `bytes` than any real data does. */
orthic_status check_expansion(const char *path, int64_t stored_bytes, int64_t bytes,
                              orthic_error *error);

/* `path` without an extension such as .gz. */
path_text path_uncompressed(const char *path);
