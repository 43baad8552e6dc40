/* What is particular to data sets from the Hugging Face Hub. */
#pragma once

#include "data/data_files.h"

/* `hf download` leaves its records in the folder, and a clone or a snapshot has the Hub's card. */
bool hub_is_download(const char *folder);

/* The Hub's cache holds each file twice: as a blob, and as a link in a snapshot. */
orthic_status hub_refuse_cache(const data_files *list, orthic_error *error);

/* A download often has its data in several formats, and tables about it. Needs the splits. */
void hub_keep_main_format(data_files *list);
