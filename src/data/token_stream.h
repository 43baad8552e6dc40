/* Turns files into one stream of tokens, on all threads and in bounded memory. */
#pragma once

#include "data/documents.h"
#include "data/piece_stream.h"
#include "data/shard.h"

/* Gets the tokens in their order, on the calling thread. */
typedef orthic_status token_sink(token_array tokens, void *user, orthic_error *error);

/* Reads the files that have that use, and notes in the list what they held. */
orthic_status token_stream_run(data_files *list, file_use use, const stream_options *options,
                               token_sink *sink, void *user, orthic_error *error);
