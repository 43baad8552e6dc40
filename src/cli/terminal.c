#include "cli/terminal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#include "cli/control_characters.h"

void print_message(FILE *stream, const char *format, ...) {
    char line[16384];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    mask_control_characters(line);
    fprintf(stream, "%s\n", line);
}

static void put_question_mark(character c) {
    (void)c;
    putchar('?');
}

/* JSON allows raw C0 characters only as white space between values, and the others only in strings.
 */
static void put_json_escape(character c) {
    if (c.code < ' ')
        putchar(' ');
    else
        printf("\\u%04" PRIx32, c.is_utf8 ? c.code : 0xfffd);
}

static bool print_data(const char *text, size_t bytes, void (*put_control)(character)) {
    if (!isatty(STDOUT_FILENO))
        fwrite(text, 1, bytes, stdout);
    else
        for (const char *end = text + bytes; text < end;) {
            const character c = first_character(text, end - text);
            if (c.is_control && c.code != '\n' && c.code != '\t')
                put_control(c);
            else
                fwrite(text, 1, (size_t)c.bytes, stdout);
            text += c.bytes;
        }
    return fflush(stdout) == 0 && !ferror(stdout);
}

bool print_text(const char *text, size_t bytes) {
    return print_data(text, bytes, put_question_mark);
}

bool print_json(const char *json) {
    return print_data(json, strlen(json), put_json_escape) && print_text("\n", 1);
}
