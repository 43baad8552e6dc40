#include "model/families/family.h"

#define FAMILY_ADDRESS(name) &name##_family,
static const model_family *const families[] = {FOR_EACH_FAMILY(FAMILY_ADDRESS)};

const model_family *family_at(int index) { return families[index]; }

int family_index(const model_family *family) {
    int index = 0;
    while (index < FAMILY_COUNT && families[index] != family)
        index++;
    return index;
}
