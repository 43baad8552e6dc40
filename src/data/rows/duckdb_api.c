#include "data/rows/duckdb_api.h"

#include "base/sizes.h"
#include "base/symbols.h"

#ifdef __APPLE__
#define LIBRARY "libduckdb.dylib"
#define SEARCH_PATH "DYLD_LIBRARY_PATH"
#else
#define LIBRARY "libduckdb.so"
#define SEARCH_PATH "LD_LIBRARY_PATH"
#endif

#define SYMBOL(result, name, parameters) {"duckdb_" #name, offsetof(duckdb_api, name)},

/* The file's path alone would not do: conda-forge's build needs its own libstdc++, and libarchive
 * may have loaded the system's before. */
static orthic_status refuse(orthic_error *error) {
    const char *cause = dlerror();
    return FAIL(error, ORTHIC_IO,
                "Parquet needs DuckDB's library, version 1.3 or later (%.300s). Get it with "
                "'micromamba create -y -p ~/duckdb -c conda-forge libduckdb', and run orthic "
                "with " SEARCH_PATH "=~/duckdb/lib",
                cause ? cause : "it is empty");
}

orthic_status duckdb_load(duckdb_api *api, orthic_error *error) {
    static const symbol symbols[] = {DUCKDB_FUNCTIONS(SYMBOL)};
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library || find_symbols(library, symbols, COUNT_OF(symbols), api))
        return refuse(error);
    return ORTHIC_OK;
}
