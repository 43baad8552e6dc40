#include "cli/summary_table.h"
#include "cli/command.h"
#include "cli/control_characters.h"
#include "cli/terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/number_text.h"
#include "base/sizes.h"
#include "files/document.h"

static path_text label_of(const summary_row *row) {
    path_text label;
    snprintf(label.text, sizeof label.text, "%.4000s%s", row->name,
             row->is_emulated ? " (emulated)" : "");
    mask_control_characters(label.text);
    return label;
}

static double speedup_of(const summary_row *rows, int index) {
    return rows[index].summary.median_tokens_per_second / rows->summary.median_tokens_per_second;
}

static short_text cell_of(double value, bool is_sampled) {
    short_text cell = {"-"};
    if (!isnan(value))
        snprintf(cell.text, sizeof cell.text, "%s%.4f", is_sampled ? "*" : "", fmin(value, 1e18));
    return cell;
}

static void print_validations(int width, const summary_row *rows, int count) {
    printf("\n%-*s  %9s  %9s  %9s  %14s  %14s\n", width, "validation", "best loss", "at step",
           "last loss", "best bits/byte", "last bits/byte");
    for (const summary_row *row = rows; row < rows + count; row++) {
        const step_record *best = &row->summary.best_validation,
                          *last = &row->summary.last_validation;
        const bool is_sampled = best_is_sampled(&row->summary);
        if (row->summary.has_validation)
            printf("%-*s  %9s  %9.0f  %9.4f  %14s  %14s\n", width, label_of(row).text,
                   cell_of(best->loss, is_sampled).text, best->step, last->loss,
                   cell_of(best->bits_per_byte, is_sampled).text,
                   cell_of(last->bits_per_byte, false).text);
    }
}

/* What could make a reader draw the wrong conclusion from the table. */
static void print_cautions(const summary_row *rows, int count) {
    bool any_sampled = false, counts_differ = false;
    double least = INFINITY,
           most = 0; /* loss over bits per byte, which grows with the bytes per token */
    for (const summary_row *row = rows; row < rows + count; row++) {
        const step_record *last = &row->summary.last_validation;
        any_sampled |= best_is_sampled(&row->summary);
        counts_differ |=
            fabs(last->validated_tokens - rows->summary.last_validation.validated_tokens) > 0;
        least = fmin(least, last->loss / last->bits_per_byte);
        most = fmax(most, last->loss / last->bits_per_byte);
    }
    fflush(stdout);
    fputs("the first table's loss is that of one training batch; compare runs by the second\n",
          stderr);
    if (any_sampled)
        fputs("* is on a sample of the held-out tokens; --val_sample_tokens 0 validates on all\n",
              stderr);
    if (counts_differ || most > 1.01 * least)
        fputs("warning: these runs have different tokenizers or held-out data; only bits per byte "
              "on the same text are comparable\n",
              stderr);
}

void summary_print_table(const char *what, const summary_row *rows, int count) {
    int width = (int)strlen(what);
    bool has_validation = false;
    for (int i = 0; i < count; i++) {
        width = (int)max_i64(width, (int64_t)strlen(label_of(&rows[i]).text));
        has_validation |= rows[i].summary.has_validation;
    }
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
    if (!has_validation)
        return;
    print_validations((int)max_i64(width, sizeof "validation" - 1), rows, count);
    print_cautions(rows, count);
}

/* A name need not be UTF-8. */
static json_t *name_of(const summary_row *row) {
    json_t *name = json_string(row->name);
    path_text plain = path_join("", row->name);
    for (char *at = plain.text; *at; at++)
        *at = (char)((unsigned char)*at < 0x80 ? *at : '?');
    return name ? name : json_string(plain.text);
}

static json_t *validation_of(const step_summary *s, const step_record *v, bool is_sampled) {
    if (!s->has_validation)
        return json_null();
    return json_pack("{sI so so sb}", "step", (json_int_t)fmin(v->step, 1e18), "loss",
                     json_from_double(v->loss), "bits_per_byte", json_from_double(v->bits_per_byte),
                     "is_sampled", is_sampled);
}

orthic_status summary_print_json(const char *what, const summary_row *rows, int count,
                                 orthic_error *error) {
    json_t *list = json_array();
    int failures = 0;
    for (int i = 0; i < count; i++) {
        const step_summary *s = &rows[i].summary;
        failures |= json_array_append_new(
            list, json_pack("{so sb sf so sf sI so so so}", what, name_of(&rows[i]), "emulated",
                            rows[i].is_emulated, "median_tps", s->median_tokens_per_second,
                            "speedup", json_from_double(speedup_of(rows, i)), "peak_memory_gib",
                            s->peak_memory_gib, "last_step", (json_int_t)fmin(s->last_step, 1e18),
                            "last_loss", json_from_double(s->last_loss), "best_validation",
                            validation_of(s, &s->best_validation, best_is_sampled(s)),
                            "last_validation", validation_of(s, &s->last_validation, false)));
    }
    json_t *document =
        json_pack("{ss si so}", "format", "orthic-summary", "format_version", 1, "runs", list);
    char *text = failures ? NULL : json_text(document, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(document);
    if (!text)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the results");
    const orthic_status status = print_json(text) ? ORTHIC_OK : refuse_output(error);
    free(text);
    return status;
}
