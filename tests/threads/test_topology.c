/* Each test writes the kernel's files of a machine, and reads them back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/folders.h"
#include "threads/pool.h"
#include "threads/spin.h"

typedef struct {
    char text[200];
} line;

__attribute__((format(printf, 1, 2))) static line text_of(const char *format, ...) {
    line made;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

static void write_cpu_file(int cpu, const char *file, line text) {
    write_text(text_of("sys/devices/system/cpu/cpu%d/%s", cpu, file).text,
               text_of("%s\n", text.text).text);
}

static void write_cache(int cpu, int index, int level, line sharers) {
    write_cpu_file(cpu, text_of("cache/index%d/level", index).text, text_of("%d", level));
    write_cpu_file(cpu, text_of("cache/index%d/shared_cpu_list", index).text, sharers);
}

static void write_cpu(int cpu, line siblings, line sharers) {
    write_cpu_file(cpu, "topology/thread_siblings_list", siblings);
    write_cache(cpu, 0, 1, siblings);
    write_cache(cpu, 1, 3, sharers);
}

/* Linux numbers the first CPU of every core, and then the second ones. */
static line interleaved(int cores, int first, int count) {
    return count == 1 ? text_of("%d,%d", first, cores + first)
                      : text_of("%d-%d,%d-%d", first, first + count - 1, cores + first,
                                cores + first + count - 1);
}

static void write_smt_machine(int cores, int per_cache, int per_node) {
    enter_fresh_folder();
    for (int cpu = 0; cpu < 2 * cores; cpu++)
        write_cpu(cpu, interleaved(cores, cpu % cores, 1),
                  interleaved(cores, cpu % cores / per_cache * per_cache, per_cache));
    write_text("sys/devices/system/node/has_cpu", text_of("0-%d\n", cores / per_node - 1).text);
    for (int node = 0; node < cores / per_node; node++)
        write_text(text_of("sys/devices/system/node/node%d/cpulist", node).text,
                   interleaved(cores, node * per_node, per_node).text);
}

/* For CPUs first, first + step, ... below end. It lasts until the next call. */
static const topology *read_cpus(int first, int step, int end) {
    static topology machine;
    const cpu_mask allowed = cpu_mask_create(end);
    for (int cpu = first; cpu < end; cpu += step)
        cpu_mask_add(allowed, cpu);
    free(machine.cpus);
    assert_ok(topology_read(".", allowed, &machine, &error));
    free(allowed.bits);
    return &machine;
}

static void assert_counts(const topology *machine, int cpus, int cores, int domains) {
    assert_int_equal(machine->count, cpus);
    assert_int_equal(topology_default_threads(machine), cores);
    assert_int_equal(machine->domains, domains);
}

/* `expected` has a letter for each worker: a for the first domain. */
static void assert_spread(const topology *machine, const char *expected) {
    const int threads = (int)strlen(expected);
    for (int i = 0; i < threads; i++)
        assert_int_equal(topology_domain_of(machine, i, threads), expected[i] - 'a');
}

TEST(two_sockets_count_cores_and_not_their_siblings) {
    write_smt_machine(8, 4, 4);
    const topology *machine = read_cpus(0, 1, 16);
    assert_counts(machine, 16, 8, 2);
    assert_true(machine->cpus[7].node == 0 && machine->cpus[8].node == 1);
    assert_spread(machine, "aaaabbbb");
    assert_spread(machine, "aab");
    assert_spread(machine, "aaaaaaaaabbbbbbbbb");
    const cpu_mask second = topology_domain_mask(machine, 1);
    assert_int_equal(second.bits[0], 0xf0f0);
    free(second.bits);
}

TEST(an_epyc_has_a_domain_for_each_die_and_binds_only_most_of_its_cores) {
    write_smt_machine(96, 8, 96);
    const topology *machine = read_cpus(0, 1, 192);
    assert_counts(machine, 192, 96, 12);
    assert_spread(machine, "aabbccddeeffgghhiijjkkll");
    assert_spread(machine, "adgj");
    assert_true(topology_wants_binding(machine, 49) && !topology_wants_binding(machine, 48));

    write_text("proc/self/cgroup", "0::/\n");
    write_text("sys/fs/cgroup/cpu.max", "650000 100000\n");
    assert_counts(read_cpus(0, 1, 192), 192, 7, 12);
}

TEST(numa_nodes_divide_a_cache_that_they_share) {
    write_smt_machine(8, 8, 2);
    assert_counts(read_cpus(0, 1, 16), 16, 8, 4);
}

TEST(domains_follow_their_nodes_if_the_sockets_take_turns) {
    enter_fresh_folder();
    for (int cpu = 0; cpu < 8; cpu++)
        write_cpu(cpu, text_of("%d", cpu), text_of("%d,%d", cpu & 5, (cpu & 5) + 2));
    write_text("sys/devices/system/node/has_cpu", "0,8\n");
    write_text("sys/devices/system/node/node0/cpulist", "0,2,4,6\n");
    write_text("sys/devices/system/node/node8/cpulist", "1,3,5,7\n");
    const topology *machine = read_cpus(0, 1, 8);
    assert_counts(machine, 8, 8, 4);
    for (int i = 0; i < 8; i++)
        assert_int_equal(machine->cpus[i].id, i % 4 * 2 + i / 4);
}

/* Four cores with adjacent siblings, four without, and two that lack the last cache. */
TEST(hybrid_cores_count_once_each) {
    enter_fresh_folder();
    for (int cpu = 0; cpu < 12; cpu++)
        write_cpu(cpu, cpu < 8 ? text_of("%d-%d", cpu & ~1, cpu | 1) : text_of("%d", cpu),
                  text_of("0-11"));
    for (int cpu = 12; cpu < 14; cpu++)
        write_cache(cpu, 0, 2, text_of("12-13"));
    const topology *machine = read_cpus(0, 1, 14);
    assert_counts(machine, 14, 10, 2);
    assert_spread(machine, "aaaaaaaabb");
    assert_spread(machine, "aaaaaaaaaaaabb");
    assert_false(topology_wants_binding(read_cpus(0, 1, 12), 8));
}

TEST(only_the_allowed_cpus_count) {
    write_smt_machine(16, 4, 8);
    assert_counts(read_cpus(0, 16, 32), 2, 1, 1);
    const topology *machine = read_cpus(19, 1, 25);
    assert_counts(machine, 6, 6, 3);
    assert_int_equal(machine->cpus[0].core, 3);
    assert_spread(machine, "abbbbc");
}

TEST(a_machine_may_have_more_than_1024_cpus) {
    enter_fresh_folder();
    assert_counts(read_cpus(0, 1, 1152), 1152, 1152, 1);
    for (int cpu = 11; cpu < 1152; cpu += 12)
        write_cpu(cpu, interleaved(576, cpu % 576, 1), interleaved(576, cpu % 576 - 11, 12));
    const topology *machine = read_cpus(11, 12, 1152);
    assert_counts(machine, 96, 48, 48);
    const cpu_mask last = topology_domain_mask(machine, 47);
    assert_true(cpu_mask_has(last, 1151) && cpu_mask_has(last, 575) && !cpu_mask_has(last, 1139));
    free(last.bits);
}

TEST(the_socket_stands_in_for_a_cache_that_is_private_or_missing) {
    enter_fresh_folder();
    assert_counts(read_cpus(0, 1, 6), 6, 6, 1);
    for (int cpu = 0; cpu < 6; cpu++)
        write_cpu_file(cpu, "topology/core_siblings_list", text_of(cpu < 3 ? "0-2" : "3-5"));
    assert_counts(read_cpus(0, 1, 6), 6, 6, 2);
    for (int cpu = 0; cpu < 6; cpu++)
        write_cpu(cpu, text_of("%d", cpu), text_of("%d", cpu));
    assert_counts(read_cpus(0, 1, 6), 6, 6, 2);
    write_cpu(0, text_of("nonsense"), text_of("9-"));
    write_cpu(1, text_of("4"), text_of("-1"));
    assert_int_equal(read_cpus(0, 1, 6)->cores, 6);
}

#ifdef __linux__
typedef struct {
    _Atomic int arrived;
    cpu_mask masks[2];
} sighting;

static void note_affinity(void *argument, int thread) {
    sighting *seen = argument;
    seen->masks[thread] = affinity_read();
    seen->arrived++;
    for (int64_t polls = 0; seen->arrived < 2; polls++)
        spin_pause(polls);
}

/* Two real CPUs are taken for a domain each. */
TEST(the_pool_binds_its_threads_and_leaves_the_affinity_of_its_caller) {
    topology machine;
    assert_ok(topology_of_caller(&machine, &error));
    if (machine.count < 2) {
        free(machine.cpus);
        puts("skipped: the process may use only one CPU");
        skip();
        return;
    }
    machine.count = machine.cores = machine.domains = 2;
    for (int i = 0; i < 2; i++)
        machine.cpus[i].core = machine.cpus[i].domain = i;
    const cpu_mask before = affinity_read(), second = topology_domain_mask(&machine, 1);
    affinity_bind(second); /* so that the caller has to move */
    affinity_bind(before);
    thread_pool *pool;
    assert_ok(pool_create(2, &machine, &pool, &error));
    sighting seen = {0};
    pool_run(pool, 2, note_affinity, &seen);
    pool_destroy(pool);
    assert_memory_equal(seen.masks[0].bits, before.bits, (size_t)before.size / 8);
    assert_memory_equal(seen.masks[1].bits, second.bits, (size_t)second.size / 8);
    free(seen.masks[0].bits), free(seen.masks[1].bits);
    free(before.bits), free(second.bits), free(machine.cpus);
}
#endif
