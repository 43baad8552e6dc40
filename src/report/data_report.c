#include "report/data_report.h"

#include <string.h>

#include "base/number_text.h"
#include "data/selection.h"
#include "files/text.h"
#include "report/events.h"

enum { LISTED_READ = 3, LISTED_SKIPPED = 100 };

typedef struct {
    char text[8000];
} sentence;

/* The files of one use and, if they are read, of one kind. */
typedef struct {
    const data_files *list;
    file_use use;
    file_kind kind;
} file_group;

static bool is_member(const file_group *group, const data_file *file) {
    return file->use == group->use && (!is_read(file->use) || file->kind == group->kind);
}

static void append_names(sentence *to, const file_group *group, int64_t most) {
    int64_t listed = 0, more = 0;
    FOR_EACH_FILE (file, group->list) {
        if (!is_member(group, file))
            continue;
        if (listed == most || strlen(to->text) + strlen(file->name) + 100 > sizeof to->text)
            more++;
        else
            TEXT_APPEND(to->text, "%s%s", listed++ ? ", " : "", file->name);
    }
    if (more > 0)
        TEXT_APPEND(to->text, " and %s more", count_text(more).text);
}

static void report_read(const orthic_callbacks *callbacks, const file_group *group,
                        const char *text_field) {
    static const char *const kinds[FILE_KIND_COUNT] = {
        [FILE_TEXT] = "text file",       [FILE_JSON] = "JSON file", [FILE_CSV] = "CSV file",
        [FILE_PARQUET] = "Parquet file", [FILE_SHARD] = "shard",    [FILE_BINARY] = "binary file"};
    sentence line = {""}, compressions = {""};
    read_counts sum = {0};
    int64_t files = 0;
    FOR_EACH_FILE (file, group->list) {
        if (!is_member(group, file))
            continue;
        files++;
        read_counts_add(&sum, &file->counts);
        if (file->compression && !strstr(compressions.text, file->compression))
            TEXT_APPEND(compressions.text, "%s%s", *compressions.text ? ", " : "",
                        file->compression);
    }
    if (files == 0)
        return;
    TEXT_APPEND(line.text,
                "read %s: ", group->use == READ_FOR_TRAINING ? "for training" : "for evaluation");
    if (has_rows(group->kind) && !text_field)
        TEXT_APPEND(line.text, "%s row%s of ", count_text(sum.documents).text,
                    plural(sum.documents));
    else if (has_rows(group->kind))
        TEXT_APPEND(line.text, "%s document%s from the field '%.200s' of ",
                    count_text(sum.documents).text, plural(sum.documents), text_field);
    TEXT_APPEND(line.text, "%s %s%s", count_text(files).text, kinds[group->kind], plural(files));
    if (*compressions.text)
        TEXT_APPEND(line.text, " (%s)", compressions.text);
    if (group->list->is_folder)
        TEXT_APPEND(line.text, " in %s", group->list->path);
    TEXT_APPEND(line.text, ": ");
    append_names(&line, group, LISTED_READ);
    if (sum.empty_rows > 0)
        TEXT_APPEND(line.text, "; %s empty row%s", count_text(sum.empty_rows).text,
                    plural(sum.empty_rows));
    if (sum.bad_rows > 0)
        TEXT_APPEND(line.text, "; skipped %s bad row%s", count_text(sum.bad_rows).text,
                    plural(sum.bad_rows));
    notice(callbacks, "%s", line.text);
}

void data_report(const orthic_callbacks *callbacks, const data_files *list,
                 const char *text_field) {
    for (file_group group = {.list = list}; group.use < FILE_USE_COUNT; group.use++) {
        for (group.kind = 0; is_read(group.use) && group.kind < FILE_KIND_COUNT; group.kind++)
            report_read(callbacks, &group, text_field);
        if (is_read(group.use) || data_files_count(list, group.use, NULL) == 0)
            continue;
        sentence names = {""};
        append_names(&names, &group, LISTED_SKIPPED);
        notice(callbacks, "passed over (%s): %s", skip_reason(group.use), names.text);
    }
    for (int64_t at = 0; at < list->remarks.count;
         at += (int64_t)strlen(list->remarks.data + at) + 1)
        notice(callbacks, "%s", list->remarks.data + at);
    if (list->remark_count > MAX_REMARKS)
        notice(callbacks, "%s more remarks on the files in %s are not shown",
               count_text(list->remark_count - MAX_REMARKS).text, list->path);
}
