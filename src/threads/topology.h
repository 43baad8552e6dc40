/* The physical cores, cache domains and NUMA nodes of the CPUs that a process may use. */
#pragma once

#include "base/error.h"
#include "threads/affinity.h"

typedef struct {
    int id;
    int core;   /* the lowest id among its SMT siblings, which need not be allowed */
    int domain; /* from 0 up, without gaps */
    int node;
} cpu_place;

/* A domain is the CPUs of one NUMA node that share a last-level cache. */
typedef struct {
    cpu_place *cpus; /* sorted by node, domain, core and id */
    int count, cores, domains;
    int mask_size; /* of the mask that it was read for */
    int64_t quota; /* in cores, from the control group; INT64_MAX if there is none */
} topology;

/* Describes the CPUs of `allowed`, which is not empty. `root` goes before /sys and /proc. Where the
 * kernel's files are missing, each CPU is a core and all are one domain. Free `cpus` with free().
 */
orthic_status topology_read(const char *root, cpu_mask allowed, topology *machine,
                            orthic_error *error);

/* The same for the calling thread on the running system. */
orthic_status topology_of_caller(topology *machine, orthic_error *error);

/* One for each physical core, within the quota. */
int topology_default_threads(const topology *machine);

/* Spreads `threads` workers over the domains, in proportion to their cores, or to their CPUs if the
 * cores are too few. The domain never falls as `worker` rises. */
int topology_domain_of(const topology *machine, int worker, int threads);

/* Whether so many threads should each be bound to the CPUs of its domain. */
bool topology_wants_binding(const topology *machine, int threads);

/* The CPUs of a domain. The mask's bits are NULL without memory. */
cpu_mask topology_domain_mask(const topology *machine, int domain);
