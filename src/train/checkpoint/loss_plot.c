#include "train/checkpoint/loss_plot.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "files/checksum.h"
#include "report/metrics.h"
#include "train/checkpoint/user_files.h"

enum { MAX_PLOT_BYTES = 16 << 20 };

/* All have one length. */
static short_text closing_comment(const char *svg, int64_t count) {
    short_text comment;
    snprintf(comment.text, sizeof comment.text, "<!-- 1 %.16s -->\n",
             checksum_text(checksum(0, svg, count)).text);
    return comment;
}

static bool has_own_checksum(const byte_buffer *file) {
    const int64_t count = file->count - (int64_t)strlen(closing_comment("", 0).text);
    return count > 0 && strcmp(file->data + count, closing_comment(file->data, count).text) == 0;
}

static orthic_status draw(const char *run, int64_t step, bool follows_release_0_1, byte_buffer *svg,
                          orthic_error *error) {
    const path_text draft = path_join(run, ".orthic-partial.svg");
    TRY(metrics_plot(path_join(run, METRICS_FILE).text, step, follows_release_0_1, draft.text,
                     error));
    const orthic_status status = buffer_append_file(svg, draft.text, MAX_PLOT_BYTES, error);
    path_remove(draft.text, NULL);
    return status;
}

/* Release 0.1 wrote no checksum, so its plot is known by being what that release would draw. */
static orthic_status make_way(const char *run, int64_t step, const orthic_callbacks *callbacks,
                              orthic_error *error) {
    const path_text path = path_join(run, LOSS_PLOT_FILE);
    struct stat info;
    if (lstat(path.text, &info) != 0)
        return ORTHIC_OK;
    byte_buffer file = {0}, drawn = {0};
    orthic_status status = S_ISREG(info.st_mode)
                               ? buffer_append_file(&file, path.text, MAX_PLOT_BYTES, error)
                               : ORTHIC_BAD_DATA;
    bool is_ours = status == ORTHIC_OK;
    if (status != ORTHIC_NO_MEMORY) /* a file that cannot be read is the user's */
        status = ORTHIC_OK;
    if (is_ours && !has_own_checksum(&file)) {
        status = draw(run, step, true, &drawn, error);
        is_ours = status == ORTHIC_OK && file.count == drawn.count &&
                  memcmp(file.data, drawn.data, (size_t)file.count) == 0;
    }
    free(file.data);
    free(drawn.data);
    return is_ours || status != ORTHIC_OK ? status
                                          : user_file_set_aside(path.text, callbacks, error);
}

static orthic_status replace(const char *run, int64_t step, byte_buffer *svg,
                             const orthic_callbacks *callbacks, orthic_error *error) {
    TRY(draw(run, step, false, svg, error));
    TRY(make_way(run, step, callbacks, error));
    const short_text comment = closing_comment(svg->data, svg->count);
    TRY(buffer_append_text(svg, comment.text, error));
    return file_replace_bytes(path_join(run, LOSS_PLOT_FILE).text, svg->data, svg->count, error);
}

orthic_status loss_plot_write(const char *run, int64_t step, const orthic_callbacks *callbacks,
                              orthic_error *error) {
    byte_buffer svg = {0};
    const orthic_status status = replace(run, step, &svg, callbacks, error);
    free(svg.data);
    return status;
}
