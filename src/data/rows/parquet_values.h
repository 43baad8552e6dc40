/* From DuckDB's vectors to the values that the same rows have in JSON. */
#pragma once

#include <jansson.h>

#include "data/rows/duckdb_api.h"

/* A new reference. Lowers `room` by about the memory that the value takes. NULL without memory, or
 * once `room` is negative. */
json_t *parquet_value(const duckdb_api *api, duckdb_object *vector, uint64_t row, int64_t *room);
