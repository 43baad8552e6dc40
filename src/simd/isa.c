#include "simd/isa.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

const char *isa_name(isa_id isa) {
    static const char *const names[ISA_COUNT] = {"scalar", "neon", "avx2", "avx512"};
    return names[isa];
}

orthic_status isa_choose(const char *name, isa_id *isa, orthic_error *error) {
    const char *source = name ? "isa" : "ORTHIC_ISA";
    if (!name)
        name = getenv("ORTHIC_ISA");
    for (int i = ISA_COUNT - 1; i >= 0; i--) {
        *isa = (isa_id)i;
        if (isa_available(*isa) && (!name || !*name || strcmp(name, isa_name(*isa)) == 0))
            return ORTHIC_OK;
    }
    error_set(error, ORTHIC_INVALID, "%s is '%s', but this processor runs only:", source, name);
    for (int i = 0; i < ISA_COUNT; i++)
        if (isa_available((isa_id)i))
            error_suffix(error, ORTHIC_INVALID, " %s", isa_name((isa_id)i));
    return ORTHIC_INVALID;
}
