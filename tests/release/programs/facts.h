/* What a compiler takes from the headers: enums' values, and fields' places and defaults. A struct
 * with a struct_size may grow at its end, and so may an event, so their sizes are not facts. */
#pragma once

typedef void note_function(const char *name, double value);

/* Both list the same facts in the same order. */
void list_released_facts(note_function *note);
void list_todays_facts(note_function *note);
