/* What the stages need of a host, whatever its devices. */
#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/config/pipeline_memory.h"
#include "common/machine/restore.h"
#include "common/util/hugepages.h"
#include "common/util/paths.h"
#include "common/util/runtime.h"
#include "common/util/text.h"
#include "primary/orchestrator/checks/host_checks.h"
#include "primary/orchestrator/inspect/cores.h"
#include "primary/orchestrator/system/build.h"
#include "primary/orchestrator/system/process.h"
#include "primary/orchestrator/system/program.h"

#define NIC_LOCKED_BYTES (16 * MIB)     /* the shipped scenarios' buffers and queues, at least */
#define AMPLE_LOCKED_BYTES (1024 * MIB) /* thousands of QPs */

static bool has_kind(const struct checked_host *self, enum device_kind kind)
{
    for (size_t i = 0; i < self->count; i++)
        if (self->devices[i].kind == kind)
            return true;
    return false;
}

/* `library` gets the line after the version, if the program prints one. */
static int check_program(const char *name, const char **library, struct error *err)
{
    g_autofree char *output = NULL;
    char path[PATH_MAX];
    int rc = paths_program(name, path, err);

    if (rc || (rc = program_output((const char *[]){ path, "--version", NULL }, &output, err)))
        return rc;
    g_auto(GStrv) lines = g_strsplit(output, "\n", 0);

    if (!lines[0] || !text_is(strchr(lines[0], ' '), " " ANYTEST_VERSION))
        return error_set(err, -EPROTO, "%s says \"%.80s\", and anytest is " ANYTEST_VERSION, path,
                         lines[0] ? lines[0] : "");
    if (lines[1] && *lines[1])
        *library = textf("%s, ", lines[1]);
    return 0;
}

/* Running each also shows that its libraries are there. */
static void check_programs(struct check_list *checks)
{
    static const char *const programs[] = { "anytest-primary", "anytest-tx",     "anytest-rx",
                                            "anytest-verbs",   "anytest-logger", "anytest-solo" };
    const char *dpdk = "";
    struct utsname system = { 0 };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        if (!check_program(programs[i], &dpdk, &err))
            continue;
        check_add(checks, CHECK_BLOCKS, "versions", "%s", err.text);
        check_remedy(checks, "Build or install all of Anytest again there. For a host without "
                             "DPDK, `make bundle` and name the bundle in launch.bundle.");
        return;
    }
    uname(&system);
    check_add(checks, CHECK_OK, "versions", "Anytest %s, %sLinux %s on %s", build_identity(), dpdk,
              system.release, system.machine);
}

static void check_hugepages(struct check_list *checks, const struct checked_host *self)
{
    uint64_t bytes = pipeline_memory_bytes(self->testbed, self->host);
    int mode = self->testbed->tester.mode;
    char mount[PATH_MAX], setup[PATH_MAX];
    struct error err;

    if (!hugepages_find(bytes, mount, &err)) {
        check_add(checks, CHECK_OK, "hugepages", "%s has the %" PRIu64 " MiB that a run takes",
                  mount, bytes / MIB);
        return;
    }
    err.text[strcspn(err.text, ";")] = '\0';
    if (mode == MODE_PROCESSES)
        check_add(checks, CHECK_BLOCKS, "hugepages",
                  "%s, and tester.mode = \"processes\" needs them", err.text);
    else
        check_add(checks, mode == MODE_SOLO ? CHECK_NOTE : CHECK_WARN, "hugepages",
                  "%s. The stages run as threads of one process, and cannot be restarted singly",
                  err.text);
    check_remedy(checks,
                 "`%s hugepages`, or as root add %" PRIu64 " to vm.nr_hugepages and "
                 "`mount -t hugetlbfs -o uid=%u anytest FOLDER`.",
                 paths_setup(setup), bytes / (2 * MIB), (unsigned)geteuid());
}

/* The checks below should see the interfaces as their owner set them. */
static void undo_crashed_runs(struct check_list *checks, const struct runtime *runtime)
{
    json_auto_t *said = json_array();
    json_t *sentence;
    size_t i;

    restore_after_crashes(runtime, false, said);
    json_array_foreach (said, i, sentence)
        check_add(checks, CHECK_NOTE, "settings", "after a run that was killed: %s",
                  json_string_value(sentence));
}

static void check_runtime_folder(struct check_list *checks)
{
    struct runtime runtime;
    struct error err;
    int fd = runtime_locate(textf("doctor-%d", (int)getpid()), &runtime, &err);

    if (!fd)
        fd = runtime_claim(&runtime, &err);
    if (fd < 0) {
        check_add(checks, CHECK_BLOCKS, "runtime", "%s", err.text);
        check_remedy(checks, "Set RUNTIME_DIRECTORY to a short path that this user owns.");
        return;
    }
    undo_crashed_runs(checks, &runtime);
    close_fd(&fd);
    runtime_remove(&runtime);
}

/* Ours, which the stages inherit, or one that setcap gave the program. */
static bool has_capability(const char *program, unsigned capability)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct ours[_LINUX_CAPABILITY_U32S_3] = { 0 };
    struct vfs_ns_cap_data its = { 0 };
    char path[PATH_MAX];
    struct error ignored;

    syscall(SYS_capget, &header, ours);
    if (!paths_program(program, path, &ignored))
        getxattr(path, "security.capability", &its, sizeof(its));
    return (ours[0].effective | le32toh(its.data[0].permitted)) >> capability & 1;
}

static void remedy_memlock(struct check_list *checks, const struct host_conf *host)
{
    check_remedy(checks, "Add `USER - memlock unlimited` to /etc/security/limits.conf and log "
                         "in again. A container needs `--ulimit memlock=-1`.");
    if (host->launcher == LAUNCHER_SLURM)
        check_remedy(checks, "Under Slurm it is slurmd's limit that counts: give its unit "
                             "`LimitMEMLOCK=infinity`.");
}

static void check_memlock(struct check_list *checks, const struct checked_host *self)
{
    bool pci = has_kind(self, DEVICE_PCI_PORT), nic = has_kind(self, DEVICE_NIC);
    uint64_t needed = pci ? pipeline_memory_bytes(self->testbed, self->host) : NIC_LOCKED_BYTES;
    struct rlimit limit = { 0 };

    getrlimit(RLIMIT_MEMLOCK, &limit);
    uint64_t kib = limit.rlim_cur / 1024;

    if (limit.rlim_cur == RLIM_INFINITY ||
        has_capability(pci ? "anytest-primary" : "anytest-verbs", CAP_IPC_LOCK)) {
        check_add(checks, CHECK_OK, "memlock", "any amount of memory may be locked");
    } else if (limit.rlim_cur >= max_u64(needed, AMPLE_LOCKED_BYTES)) {
        check_add(checks, CHECK_OK, "memlock", "%" PRIu64 " MiB may be locked", kib / 1024);
    } else if (!pci && !nic) {
        check_add(checks, CHECK_OK, "memlock",
                  "%" PRIu64 " KiB may be locked; only a real NIC needs more", kib);
    } else {
        if (limit.rlim_cur < needed)
            check_add(checks, CHECK_FAIL, "memlock",
                      "%" PRIu64 " KiB may be locked, and a run locks %" PRIu64 " MiB or more", kib,
                      needed / MIB);
        else
            check_add(checks, CHECK_WARN, "memlock",
                      "%" PRIu64 " MiB may be locked, which many QPs or long messages exceed",
                      kib / 1024);
        remedy_memlock(checks, self->host);
    }
}

/* The gravest come first. */
static const struct {
    unsigned capability;
    bool only_pci;
    enum check_outcome outcome;
    const char *need;
} needs[] = {
    { CAP_NET_RAW, false, CHECK_BLOCKS, "CAP_NET_RAW to open the port" },
    { CAP_NET_ADMIN, true, CHECK_FAIL,
      "CAP_NET_ADMIN to configure it and to put back what its driver changes" },
    { CAP_SYS_RAWIO, true, CHECK_WARN, "CAP_SYS_RAWIO for rules that match the QP" },
};

static void check_privileges(struct check_list *checks, const struct checked_host *self)
{
    for (const struct device *port = self->devices; port < self->devices + self->host->port_count;
         port++) {
        enum check_outcome outcome = CHECK_OK;
        const char *lacks = "";

        /* Without an interface, the kernel has no part in it. */
        for (size_t i = 0; *port->interface.text && i < ARRAY_SIZE(needs); i++) {
            if ((needs[i].only_pci && port->kind != DEVICE_PCI_PORT) ||
                has_capability("anytest-primary", needs[i].capability))
                continue;
            lacks = text_join(lacks, "; ", needs[i].need);
            outcome = outcome ? outcome : needs[i].outcome;
        }
        if (!outcome)
            continue;
        checks->subject = port->name;
        check_add(checks, outcome, "privileges", "user %u lacks %s", (unsigned)geteuid(), lacks);
        check_remedy(checks, "Run as root%s.",
                     host_is_away(self->host) ? ", or set launch.sudo = true" : "");
    }
    checks->subject = NULL;
}

/* A stage may widen the affinity that it inherits, as far as its cgroup allows. */
static bool may_run_on(uint32_t core)
{
    cpu_set_t before, wanted;

    CPU_ZERO(&wanted);
    CPU_SET(core, &wanted);
    if (sched_getaffinity(0, sizeof(before), &before) ||
        sched_setaffinity(0, sizeof(wanted), &wanted))
        return false;
    sched_setaffinity(0, sizeof(before), &before);
    return true;
}

static bool warn_of_placement(struct check_list *checks, const struct checked_host *self,
                              size_t nth)
{
    const uint32_t *cores = self->host->cores, core = cores[nth];
    int64_t sibling = cores_first_sibling(core);
    int64_t node = cores_node_of(&self->devices[0]);
    bool near = false;

    for (size_t i = 0; sibling >= 0 && i < nth; i++) {
        if (cores_first_sibling(cores[i]) != sibling)
            continue;
        check_add(checks, CHECK_WARN, "cores",
                  "%u and %u are threads of one core, so their stages slow each other", cores[i],
                  core);
        check_remedy(checks, "List one CPU of each core; `lscpu -e` shows them.");
        return true;
    }
    for (size_t i = 0; i < self->count; i++)
        near |= cores_on_node(core, cores_node_of(&self->devices[i]));
    if (near)
        return false;
    check_add(checks, CHECK_WARN, "cores", "%u is not on NUMA node %" PRId64 ", where %s is", core,
              node, self->devices[0].name);
    check_remedy(checks, "List cores of that node; `lscpu -e` shows them.");
    return true;
}

/* Other tasks, and the kernel's tick, each hold a polling stage up for microseconds. */
static void check_isolation(struct check_list *checks, const struct host_conf *host)
{
    const char *all = "", *disturbed = "";

    for (const uint32_t *core = host->cores; core < host->cores + host->core_count; core++) {
        all = text_join(all, ",", textf("%u", *core));
        if (!cores_listed("isolated", *core) || !cores_listed("nohz_full", *core))
            disturbed = text_join(disturbed, ",", textf("%u", *core));
    }
    if (!*disturbed) {
        check_add(checks, CHECK_OK, "isolation", "no other task or timer tick runs on %s", all);
        return;
    }
    check_add(checks, CHECK_WARN, "isolation",
              "other tasks or the timer tick may run on %s, and make packets late", disturbed);
    check_remedy(checks,
                 "If packet_spacing or no_stall breaks, boot with `isolcpus=%s nohz_full=%s`.", all,
                 all);
}

static void check_cores(struct check_list *checks, const struct checked_host *self)
{
    const struct host_conf *host = self->host;
    size_t stages =
        1 + (host->port_count ? 2 * self->testbed->tester.lanes : 0) + (host->nic_count ? 1 : 0);

    for (size_t i = 0; i < host->core_count; i++) {
        if (may_run_on(host->cores[i]))
            continue;
        check_add(checks, CHECK_BLOCKS, "cores",
                  "core %u does not exist, is offline, or lies outside this cpuset",
                  host->cores[i]);
        check_remedy(checks, "Correct the host's `cores`; `lscpu -e` lists them.");
        return;
    }
    if (!host->core_count && self->testbed->kind != TESTBED_HARDWARE) {
        check_add(checks, CHECK_OK, "cores", "%zu stages share the CPUs, and sleep when idle",
                  stages);
        return;
    }
    if (host->core_count < stages) {
        check_add(checks, CHECK_WARN, "cores",
                  "`cores` lists %zu for %zu stages, so they sleep when idle and are too late "
                  "for fine timing",
                  host->core_count, stages);
        check_remedy(checks, "List %zu idle cores near the NIC in the host's `cores`.", stages);
        return;
    }
    for (size_t i = 0; i < host->core_count; i++)
        if (warn_of_placement(checks, self, i))
            return;
    check_add(checks, CHECK_OK, "cores", "each of %zu stages has a core of its own", stages);
}

void check_machine(struct check_list *checks, const struct checked_host *self)
{
    check_programs(checks);
    check_hugepages(checks, self);
    check_runtime_folder(checks);
    check_memlock(checks, self);
    check_cores(checks, self);
    if (has_kind(self, DEVICE_PCI_PORT) && self->host->core_count)
        check_isolation(checks, self->host);
    check_privileges(checks, self);
}
