#include "model/tensors.h"

#include <stdio.h>

static const model_parameter *parameter_of_tensor(const parameter_table *table, int64_t index) {
    int64_t first = 0;
    for (int64_t end = table->count; end - first > 1;) {
        const int64_t middle = (first + end) / 2;
        if (table->items[middle].first_tensor <= index)
            first = middle;
        else
            end = middle;
    }
    return &table->items[first];
}

static void name_tensor(const tensor_naming *names, int64_t expert, model_tensor *t) {
    const model_parameter *p = t->parameter;
    char place[40] = "";
    if (is_expert_module(t->module))
        snprintf(place, sizeof place, "%s.%u.%s.%u.", names->blocks, (unsigned short)p->layer,
                 names->experts, (unsigned short)expert);
    else if (p->layer != NO_LAYER)
        snprintf(place, sizeof place, "%s.%u.", names->blocks, (unsigned short)p->layer);
    snprintf(t->name, sizeof t->name, "%s%s.%s", place, names->modules[t->module],
             parameter_suffix(p->kind));
}

model_tensor model_tensor_at(const parameter_table *table, int64_t index) {
    const model_parameter *p = parameter_of_tensor(table, index);
    const int64_t expert = (index - p->first_tensor) / p->part_count,
                  part = (index - p->first_tensor) % p->part_count;
    int64_t row = expert * p->rows;
    for (int64_t i = 0; i < part; i++)
        row += p->parts[i].rows;
    model_tensor t = {.rows = p->parts[part].rows,
                      .cols = p->cols,
                      .role = p->role,
                      .module = p->parts[part].module,
                      .parameter = p,
                      .start = row * p->cols,
                      .offset = p->offset + row * p->cols};
    name_tensor(&table->family->tensors, expert, &t);
    return t;
}
