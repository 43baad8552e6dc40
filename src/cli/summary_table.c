#include "cli/summary_table.h"

#include <math.h>
#include <string.h>

#include "base/number_text.h"
#include "base/sizes.h"
#include "files/document.h"

static path_text label_of(const summary_row *row) {
    path_text label;
    snprintf(label.text, sizeof label.text, "%.4000s%s", row->name,
             row->is_emulated ? " (emulated)" : "");
    make_printable(label.text);
    return label;
}

static double speedup_of(const summary_row *rows, int index) {
    return rows[index].summary.median_tokens_per_second / rows->summary.median_tokens_per_second;
}

void summary_print_table(const char *what, const summary_row *rows, int count) {
    int width = (int)strlen(what);
    for (int i = 0; i < count; i++)
        width = (int)max_i64(width, (int64_t)strlen(label_of(&rows[i]).text));
    printf("%-*s  %15s  %8s  %15s  %9s  %9s\n", width, what, "median tokens/s", "speed-up",
           "peak memory GiB", "last step", "last loss");
    for (int i = 0; i < count; i++) {
        const step_summary *s = &rows[i].summary;
        short_text rate = count_text(llround(fmin(s->median_tokens_per_second, 1e18)));
        if (s->median_tokens_per_second < 100)
            snprintf(rate.text, sizeof rate.text, "%.2f", s->median_tokens_per_second);
        printf("%-*s  %15s  %7.2fx  %15.3f  %9.0f  %9.4f\n", width, label_of(&rows[i]).text,
               rate.text, speedup_of(rows, i), s->peak_memory_gib, s->last_step, s->last_loss);
    }
}

/* A name need not be UTF-8. */
static json_t *name_of(const summary_row *row) {
    json_t *name = json_string(row->name);
    path_text plain = path_join("", row->name);
    for (char *at = plain.text; *at; at++)
        *at = (char)((unsigned char)*at < 0x80 ? *at : '?');
    return name ? name : json_string(plain.text);
}

orthic_status summary_print_json(const char *what, const summary_row *rows, int count,
                                 orthic_error *error) {
    json_t *list = json_array();
    int failures = 0;
    for (int i = 0; i < count; i++) {
        const step_summary *s = &rows[i].summary;
        failures |= json_array_append_new(
            list, json_pack("{so sb sf so sf sI so}", what, name_of(&rows[i]), "emulated",
                            rows[i].is_emulated, "median_tps", s->median_tokens_per_second,
                            "speedup", json_from_double(speedup_of(rows, i)), "peak_memory_gib",
                            s->peak_memory_gib, "last_step", (json_int_t)fmin(s->last_step, 1e18),
                            "last_loss", json_from_double(s->last_loss)));
    }
    json_t *document =
        json_pack("{ss si so}", "format", "orthic-summary", "format_version", 1, "runs", list);
    if (!failures && document) {
        json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
        putchar('\n');
    }
    failures |= !document;
    json_decref(document);
    return failures ? FAIL(error, ORTHIC_NO_MEMORY, "no memory for the results") : ORTHIC_OK;
}
