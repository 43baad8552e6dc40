#include "threads/topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cgroup.h"
#include "base/memory.h"

enum { PATH_BYTES = 1024, MAX_CACHES = 16, UNKNOWN = -1 };

/* A list such as "0-3,8". A file that is missing gives an empty one. */
typedef struct {
    char text[KERNEL_TEXT_BYTES];
} id_list;

static bool read_list(const char *folder, const char *file, id_list *list) {
    char path[3 * PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    return kernel_file_text(path, list->text) && list->text[0] >= '0' && list->text[0] <= '9';
}

/* The lowest id of the list that is at least `from`, or UNKNOWN. */
static int next_in(const id_list *list, int from) {
    for (const char *at = list->text; *at >= '0' && *at <= '9';) {
        char *end;
        const long first = strtol(at, &end, 10),
                   last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (last >= from && last < INT32_MAX && first <= last)
            return (int)max_i64(first, from);
        at = end + (*end == ',');
    }
    return UNKNOWN;
}

static bool list_has(const id_list *list, int id) { return next_in(list, id) == id; }

/* The CPUs that share the cache of the highest level. */
static bool read_last_cache(const char *cpu_folder, id_list *sharers) {
    int last = UNKNOWN;
    int64_t highest = 0;
    char name[2 * PATH_BYTES];
    for (int index = 0; index < MAX_CACHES; index++) {
        snprintf(name, sizeof name, "%s/cache/index%d/level", cpu_folder, index);
        const int64_t level = kernel_file_number(name, "");
        if (level > highest)
            highest = level, last = index;
    }
    snprintf(name, sizeof name, "cache/index%d/shared_cpu_list", last);
    return last != UNKNOWN && read_list(cpu_folder, name, sharers);
}

/* Sets the core of `cpu` and its siblings; and as the domain, for now, the lowest id among those
 * that share its cache. Each list is read once, for the first of its CPUs. */
static void locate(const char *root, cpu_place *cpu, cpu_place *end) {
    char folder[PATH_BYTES];
    snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%d", root, cpu->id);
    id_list siblings, sharers;
    if (!read_list(folder, "topology/thread_siblings_list", &siblings) ||
        !list_has(&siblings, cpu->id))
        snprintf(siblings.text, sizeof siblings.text, "%d", cpu->id);
    for (cpu_place *other = cpu; other < end; other++)
        if (list_has(&siblings, other->id))
            other->core = next_in(&siblings, 0);
    if (cpu->domain != UNKNOWN)
        return;
    /* Some Arm servers and hypervisors list only private caches; the socket then stands in. */
    const bool is_shared =
        read_last_cache(folder, &sharers) && strcmp(sharers.text, siblings.text) != 0;
    if (!is_shared && !read_list(folder, "topology/core_siblings_list", &sharers))
        return;
    for (cpu_place *other = cpu; other < end; other++)
        if (other->domain == UNKNOWN && list_has(&sharers, other->id))
            other->domain = next_in(&sharers, 0);
}

static void read_nodes(const char *root, topology *machine) {
    char folder[PATH_BYTES], name[64];
    snprintf(folder, sizeof folder, "%s/sys/devices/system/node", root);
    id_list nodes, members;
    if (!read_list(folder, "has_cpu", &nodes))
        return;
    for (int node = next_in(&nodes, 0); node != UNKNOWN; node = next_in(&nodes, node + 1)) {
        snprintf(name, sizeof name, "node%d/cpulist", node);
        if (!read_list(folder, name, &members))
            return;
        for (cpu_place *cpu = machine->cpus; cpu < machine->cpus + machine->count; cpu++)
            if (list_has(&members, cpu->id))
                cpu->node = node;
    }
}

static int compare_places(const void *left, const void *right) {
    const cpu_place *a = left, *b = right;
    return a->node != b->node       ? a->node - b->node
           : a->domain != b->domain ? a->domain - b->domain
           : a->core != b->core     ? a->core - b->core
                                    : a->id - b->id;
}

static bool starts_core(const topology *machine, int index) {
    return index == 0 || machine->cpus[index].core != machine->cpus[index - 1].core;
}

static void number_domains(topology *machine) {
    cpu_place before = {.node = UNKNOWN};
    for (int i = 0; i < machine->count; i++) {
        cpu_place *cpu = &machine->cpus[i];
        machine->domains += cpu->node != before.node || cpu->domain != before.domain;
        machine->cores += starts_core(machine, i);
        before = *cpu;
        cpu->domain = machine->domains - 1;
    }
}

orthic_status topology_read(const char *root, cpu_mask allowed, topology *machine,
                            orthic_error *error) {
    const int64_t bytes = allowed.size * (int64_t)sizeof(cpu_place);
    *machine = (topology){.cpus = malloc((size_t)bytes),
                          .mask_size = allowed.size,
                          .quota = cgroup_limits_read(root).cores};
    if (!machine->cpus)
        return OUT_OF_MEMORY(error, bytes, "the list of CPUs");
    for (int id = 0; id < allowed.size; id++)
        if (cpu_mask_has(allowed, id))
            machine->cpus[machine->count++] =
                (cpu_place){.id = id, .core = UNKNOWN, .domain = UNKNOWN};
    cpu_place *end = machine->cpus + machine->count;
    for (cpu_place *cpu = machine->cpus; cpu < end; cpu++)
        if (cpu->core == UNKNOWN)
            locate(root, cpu, end);
    read_nodes(root, machine);
    qsort(machine->cpus, (size_t)machine->count, sizeof(cpu_place), compare_places);
    number_domains(machine);
    return ORTHIC_OK;
}

orthic_status topology_of_caller(topology *machine, orthic_error *error) {
    const cpu_mask allowed = affinity_read();
    *machine = (topology){0};
    if (!allowed.bits)
        return OUT_OF_MEMORY(error, allowed.size / 8, "the list of CPUs");
    const orthic_status status = topology_read("", allowed, machine, error);
    free(allowed.bits);
    return status;
}

int topology_default_threads(const topology *machine) {
    return (int)max_i64(1, min_i64(machine->cores, machine->quota));
}

int topology_domain_of(const topology *machine, int worker, int threads) {
    const bool by_core = threads <= machine->cores;
    int64_t skipped = (int64_t)worker * (by_core ? machine->cores : machine->count) / threads;
    for (int i = 0; i < machine->count; i++)
        if ((!by_core || starts_core(machine, i)) && skipped-- == 0)
            return machine->cpus[i].domain;
    return 0;
}

/* With half of the cores or fewer, other processes probably run beside this one. They would all
 * choose the same domains, so the kernel's scheduler does better. */
bool topology_wants_binding(const topology *machine, int threads) {
    return machine->domains > 1 && 2 * threads > machine->cores;
}

cpu_mask topology_domain_mask(const topology *machine, int domain) {
    const cpu_mask mask = cpu_mask_create(machine->mask_size);
    for (int i = 0; mask.bits && i < machine->count; i++)
        if (machine->cpus[i].domain == domain)
            cpu_mask_add(mask, machine->cpus[i].id);
    return mask;
}
