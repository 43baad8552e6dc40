/* Trains a model on a text and prints a sample.
 *
 *   cc train.c $(pkg-config --cflags --libs orthic-train) -o train
 *   ./train book.txt runs/book [STEPS]
 */
#include <orthic/train.h>
#include <stdio.h>

static void show_event(const orthic_event *event, void *user) {
    (void)user;
    if (event->kind == ORTHIC_EVENT_NOTICE)
        puts(event->message);
    if (event->kind == ORTHIC_EVENT_STEP)
        printf("step %lld: loss %.3f\n", (long long)event->step, event->loss);
}

/* The library passes on the model's text exactly. Filter control characters if you do not trust it.
 */
static bool show_text(const char *text, size_t bytes, void *stream) {
    return fwrite(text, 1, bytes, stream) == bytes;
}

int main(int count, char **arguments) {
    if (count < 3 || count > 4) {
        fprintf(stderr, "usage: %s DATA OUT [STEPS]\n", arguments[0]);
        return 2;
    }
    orthic_error error;
    orthic_settings *settings = NULL;
    orthic_model *model = NULL;
    orthic_callbacks callbacks = orthic_callbacks_defaults();
    callbacks.on_event = show_event;

    /* ORTHIC_OK is 0, so the chain ends at the first failure. */
    const bool failed =
        orthic_settings_create(&settings, &error) ||
        orthic_settings_set(settings, "data", arguments[1], &error) ||
        orthic_settings_set(settings, "out", arguments[2], &error) ||
        (count == 4 && orthic_settings_set(settings, "num_iterations", arguments[3], &error)) ||
        orthic_train(settings, &callbacks, &error) ||
        orthic_model_open(arguments[2], NULL, &model, &error) ||
        orthic_model_sample(model, "The ", NULL, show_text, stdout, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        putchar('\n');
    orthic_model_close(model);
    orthic_settings_destroy(settings);
    return failed;
}
