/* Counts the words of files on all threads, holding only the distinct ones. */
#pragma once

#include "data/piece_stream.h"
#include "tokenizer/bpe/word_counts.h"

/* Of the files for training. The rules' tokenizer cuts the words, and takes out its added tokens.
 */
orthic_status word_stream_count(data_files *list, const stream_options *options, word_counts *words,
                                orthic_error *error);
