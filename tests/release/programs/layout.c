/* Today's headers must tell a compiler all that the release's did. */
#include <stdio.h>

#include "facts.h"

static double released[1024];
static int kept, compared, changed;

static void keep(const char *name, double value) {
    (void)name;
    released[kept++] = value;
}

static void compare(const char *name, double value) {
    if (value != released[compared]) {
        fprintf(stderr, "%s is %g, but was %g\n", name, value, released[compared]);
        changed++;
    }
    compared++;
}

int main(void) {
    list_released_facts(keep);
    list_todays_facts(compare);
    return changed > 0;
}
