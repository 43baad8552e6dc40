/* What Parquet needs of DuckDB's C API. The library is loaded at run time, so these declarations
 * stand in for its header. */
#pragma once

#include "base/error.h"

typedef struct duckdb_object duckdb_object; /* any of its handles */

typedef struct {
    uint64_t opaque[6];
} duckdb_result;

/* Up to 12 bytes lie in place, from `start` on. */
typedef struct {
    uint32_t length;
    char start[4];
    const char *pointer;
} duckdb_string;

typedef struct {
    uint64_t offset, length;
} duckdb_list_entry;

typedef enum {
    DUCKDB_BOOLEAN = 1,
    DUCKDB_INT8,
    DUCKDB_INT16,
    DUCKDB_INT32,
    DUCKDB_INT64,
    DUCKDB_UINT8,
    DUCKDB_UINT16,
    DUCKDB_UINT32,
    DUCKDB_UINT64,
    DUCKDB_FLOAT,
    DUCKDB_DOUBLE,
    DUCKDB_VARCHAR = 17,
    DUCKDB_BLOB,
    DUCKDB_LIST = 24,
    DUCKDB_STRUCT,
    DUCKDB_MAP,
} duckdb_type;

/* An int that they return is nonzero after a failure. */
// clang-format off
#define DUCKDB_FUNCTIONS(X)                                                              \
    X(const char *, library_version, (void))                                             \
    X(void, free, (void *))                                                              \
    X(int, create_config, (duckdb_object **))                                            \
    X(int, set_config, (duckdb_object *, const char *, const char *))                    \
    X(void, destroy_config, (duckdb_object **))                                          \
    X(int, open_ext, (const char *, duckdb_object **, duckdb_object *, char **))         \
    X(void, close, (duckdb_object **))                                                   \
    X(int, connect, (duckdb_object *, duckdb_object **))                                 \
    X(void, disconnect, (duckdb_object **))                                              \
    X(int, prepare, (duckdb_object *, const char *, duckdb_object **))                   \
    X(const char *, prepare_error, (duckdb_object *))                                    \
    X(void, destroy_prepare, (duckdb_object **))                                         \
    X(int, execute_prepared_streaming, (duckdb_object *, duckdb_result *))               \
    X(const char *, result_error, (duckdb_result *))                                     \
    X(void, destroy_result, (duckdb_result *))                                           \
    X(uint64_t, column_count, (duckdb_result *))                                         \
    X(const char *, column_name, (duckdb_result *, uint64_t))                            \
    X(duckdb_object *, fetch_chunk, (duckdb_result))                                     \
    X(void, destroy_data_chunk, (duckdb_object **))                                      \
    X(uint64_t, data_chunk_get_size, (duckdb_object *))                                  \
    X(duckdb_object *, data_chunk_get_vector, (duckdb_object *, uint64_t))               \
    X(duckdb_object *, vector_get_column_type, (duckdb_object *))                        \
    X(void *, vector_get_data, (duckdb_object *))                                        \
    X(uint64_t *, vector_get_validity, (duckdb_object *))                                \
    X(duckdb_object *, list_vector_get_child, (duckdb_object *))                         \
    X(duckdb_object *, struct_vector_get_child, (duckdb_object *, uint64_t))             \
    X(duckdb_type, get_type_id, (duckdb_object *))                                       \
    X(uint64_t, struct_type_child_count, (duckdb_object *))                              \
    X(char *, struct_type_child_name, (duckdb_object *, uint64_t))                       \
    X(void, destroy_logical_type, (duckdb_object **))
// clang-format on

#define DUCKDB_MEMBER(result, name, parameters) result(*name) parameters;
typedef struct {
    DUCKDB_FUNCTIONS(DUCKDB_MEMBER)
} duckdb_api;

/* The library stays loaded. A failure's message says how to get it. */
orthic_status duckdb_load(duckdb_api *api, orthic_error *error);
