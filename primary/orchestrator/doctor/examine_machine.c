/* What the stages need of a host, whatever its devices. */
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/config/footprint.h"
#include "common/machine/restore.h"
#include "common/util/hugepages.h"
#include "common/util/paths.h"
#include "common/util/runtime.h"
#include "primary/orchestrator/doctor/examine.h"
#include "primary/orchestrator/inspect/cores.h"
#include "primary/orchestrator/system/build.h"
#include "primary/orchestrator/system/process.h"
#include "primary/orchestrator/system/program.h"

#define MIB (UINT64_C(1) << 20)
#define NIC_LOCKED_BYTES (16 * MIB)     /* the shipped scenarios' buffers and queues, at least */
#define AMPLE_LOCKED_BYTES (1024 * MIB) /* thousands of QPs */

static bool has_kind(const struct patient *patient, enum device_kind kind)
{
    for (size_t i = 0; i < patient->count; i++)
        if (patient->devices[i].kind == kind)
            return true;
    return false;
}

/* `said` gets what follows the version, such as that of a library. */
static int check_program(const char *name, struct sysfs_text *said, struct error *err)
{
    char path[PATH_MAX], *output;
    int rc = paths_program(name, path, err);

    if (rc || (rc = program_output((const char *[]){ path, "--version", NULL }, &output, err)))
        return rc;
    size_t length = strcspn(output, "\n");
    const char *version = output + strcspn(output, " \n");

    if (output[length] && output[length + 1])
        *said = sysfs_text_of(output + length + 1);
    said->text[strcspn(said->text, "\n")] = output[length] = '\0';
    if (strcmp(version, " " ANYTEST_VERSION) != 0)
        rc = error_set(err, -EPROTO, "%s says \"%.80s\", and anytest is " ANYTEST_VERSION, path,
                       output);
    free(output);
    return rc;
}

/* Running each also shows that its libraries are there. */
static void examine_programs(struct checkup *checkup)
{
    static const char *const programs[] = { "anytest-primary", "anytest-tx",     "anytest-rx",
                                            "anytest-verbs",   "anytest-logger", "anytest-solo" };
    struct sysfs_text dpdk = { "" };
    struct utsname system = { 0 };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        if (!check_program(programs[i], &dpdk, &err))
            continue;
        checkup_add(checkup, OUTCOME_BLOCKS, "versions", "%s", err.text);
        checkup_remedy(checkup, "Build or install all of Anytest again there. For a host without "
                                "DPDK, `make bundle` and name the bundle in launch.bundle.");
        return;
    }
    uname(&system);
    checkup_add(checkup, OUTCOME_OK, "versions", "Anytest %s, %s%sLinux %s on %s", build_identity(),
                dpdk.text, *dpdk.text ? ", " : "", system.release, system.machine);
}

static void examine_hugepages(struct checkup *checkup, const struct patient *patient)
{
    uint64_t bytes = footprint_bytes(patient->testbed, patient->host);
    int mode = patient->testbed->tester.mode;
    char mount[PATH_MAX], setup[PATH_MAX];
    struct error err;

    if (!hugepages_find(bytes, mount, &err)) {
        checkup_add(checkup, OUTCOME_OK, "hugepages", "%s has the %" PRIu64 " MiB that a run takes",
                    mount, bytes / MIB);
        return;
    }
    err.text[strcspn(err.text, ";")] = '\0';
    if (mode == MODE_PROCESSES)
        checkup_add(checkup, OUTCOME_BLOCKS, "hugepages",
                    "%s, and tester.mode = \"processes\" needs them", err.text);
    else
        checkup_add(checkup, mode == MODE_SOLO ? OUTCOME_NOTE : OUTCOME_WARN, "hugepages",
                    "%s. The stages run as threads of one process, and cannot be restarted singly",
                    err.text);
    checkup_remedy(checkup,
                   "`%s hugepages`, or as root add %" PRIu64 " to vm.nr_hugepages and "
                   "`mount -t hugetlbfs -o uid=%u anytest FOLDER`.",
                   paths_setup(setup), bytes / (2 * MIB), (unsigned)geteuid());
}

/* The checks below should see the interfaces as their owner set them. */
static void undo_crashed_runs(struct checkup *checkup, const struct runtime *runtime)
{
    json_t *said = json_array(), *sentence;
    size_t i;

    restore_after_crashes(runtime, false, said);
    json_array_foreach (said, i, sentence)
        checkup_add(checkup, OUTCOME_NOTE, "settings", "after a run that was killed: %s",
                    json_string_value(sentence));
    json_decref(said);
}

static void examine_runtime_folder(struct checkup *checkup)
{
    char name[RUNTIME_NAME_MAX];
    struct runtime runtime;
    struct error err;

    snprintf(name, sizeof(name), "doctor-%d", (int)getpid());
    int fd = runtime_locate(name, &runtime, &err);

    if (!fd)
        fd = runtime_claim(&runtime, &err);
    if (fd < 0) {
        checkup_add(checkup, OUTCOME_BLOCKS, "runtime", "%s", err.text);
        checkup_remedy(checkup, "Set RUNTIME_DIRECTORY to a short path that this user owns.");
        return;
    }
    undo_crashed_runs(checkup, &runtime);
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

static void remedy_memlock(struct checkup *checkup, const struct host_conf *host)
{
    checkup_remedy(checkup, "Add `USER - memlock unlimited` to /etc/security/limits.conf and log "
                            "in again. A container needs `--ulimit memlock=-1`.");
    if (host->launcher == LAUNCHER_SLURM)
        checkup_remedy(checkup, "Under Slurm it is slurmd's limit that counts: give its unit "
                                "`LimitMEMLOCK=infinity`.");
}

static void examine_memlock(struct checkup *checkup, const struct patient *patient)
{
    bool pci = has_kind(patient, DEVICE_PCI_PORT), nic = has_kind(patient, DEVICE_NIC);
    uint64_t needed = pci ? footprint_bytes(patient->testbed, patient->host) : NIC_LOCKED_BYTES;
    struct rlimit limit = { 0 };

    getrlimit(RLIMIT_MEMLOCK, &limit);
    uint64_t kib = limit.rlim_cur / 1024;

    if (limit.rlim_cur == RLIM_INFINITY ||
        has_capability(pci ? "anytest-primary" : "anytest-verbs", CAP_IPC_LOCK)) {
        checkup_add(checkup, OUTCOME_OK, "memlock", "any amount of memory may be locked");
    } else if (limit.rlim_cur >= max_u64(needed, AMPLE_LOCKED_BYTES)) {
        checkup_add(checkup, OUTCOME_OK, "memlock", "%" PRIu64 " MiB may be locked", kib / 1024);
    } else if (!pci && !nic) {
        checkup_add(checkup, OUTCOME_OK, "memlock",
                    "%" PRIu64 " KiB may be locked; only a real NIC needs more", kib);
    } else {
        if (limit.rlim_cur < needed)
            checkup_add(checkup, OUTCOME_FAIL, "memlock",
                        "%" PRIu64 " KiB may be locked, and a run locks %" PRIu64 " MiB or more",
                        kib, needed / MIB);
        else
            checkup_add(checkup, OUTCOME_WARN, "memlock",
                        "%" PRIu64 " MiB may be locked, which many QPs or long messages exceed",
                        kib / 1024);
        remedy_memlock(checkup, patient->host);
    }
}

/* The gravest come first. */
static const struct {
    unsigned capability;
    bool only_pci;
    enum outcome outcome;
    const char *need;
} needs[] = {
    { CAP_NET_RAW, false, OUTCOME_BLOCKS, "CAP_NET_RAW to open the port" },
    { CAP_NET_ADMIN, true, OUTCOME_FAIL,
      "CAP_NET_ADMIN to configure it and to put back what its driver changes" },
    { CAP_SYS_RAWIO, true, OUTCOME_WARN, "CAP_SYS_RAWIO for rules that match the QP" },
};

static void examine_privileges(struct checkup *checkup, const struct patient *patient)
{
    for (const struct device *port = patient->devices;
         port < patient->devices + patient->host->port_count; port++) {
        enum outcome outcome = OUTCOME_OK;
        struct error lacks = { "" };

        /* Without an interface, the kernel has no part in it. */
        for (size_t i = 0; *port->interface.text && i < ARRAY_SIZE(needs); i++) {
            if ((needs[i].only_pci && port->kind != DEVICE_PCI_PORT) ||
                has_capability("anytest-primary", needs[i].capability))
                continue;
            error_format(&lacks, "%s%s%s", lacks.text, outcome ? "; " : "", needs[i].need);
            outcome = outcome ? outcome : needs[i].outcome;
        }
        if (!outcome)
            continue;
        checkup->subject = port->name;
        checkup_add(checkup, outcome, "privileges", "user %u lacks %s", (unsigned)geteuid(),
                    lacks.text);
        checkup_remedy(checkup, "Run as root%s.",
                       host_is_away(patient->host) ? ", or set launch.sudo = true" : "");
    }
    checkup->subject = "";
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

static bool warn_of_placement(struct checkup *checkup, const struct patient *patient, size_t nth)
{
    const uint32_t *cores = patient->host->cores, core = cores[nth];
    int64_t sibling = cores_first_sibling(core);
    int64_t node = cores_node_of(&patient->devices[0]);
    bool near = false;

    for (size_t i = 0; sibling >= 0 && i < nth; i++) {
        if (cores_first_sibling(cores[i]) != sibling)
            continue;
        checkup_add(checkup, OUTCOME_WARN, "cores",
                    "%u and %u are threads of one core, so their stages slow each other", cores[i],
                    core);
        checkup_remedy(checkup, "List one CPU of each core; `lscpu -e` shows them.");
        return true;
    }
    for (size_t i = 0; i < patient->count; i++)
        near |= cores_on_node(core, cores_node_of(&patient->devices[i]));
    if (near)
        return false;
    checkup_add(checkup, OUTCOME_WARN, "cores", "%u is not on NUMA node %" PRId64 ", where %s is",
                core, node, patient->devices[0].name);
    checkup_remedy(checkup, "List cores of that node; `lscpu -e` shows them.");
    return true;
}

/* Other tasks, and the kernel's tick, each hold a polling stage up for microseconds. */
static void examine_isolation(struct checkup *checkup, const struct host_conf *host)
{
    struct error all = { "" }, disturbed = { "" };

    for (const uint32_t *core = host->cores; core < host->cores + host->core_count; core++) {
        error_format(&all, "%s%s%u", all.text, *all.text ? "," : "", *core);
        if (!cores_listed("isolated", *core) || !cores_listed("nohz_full", *core))
            error_format(&disturbed, "%s%s%u", disturbed.text, *disturbed.text ? "," : "", *core);
    }
    if (!*disturbed.text) {
        checkup_add(checkup, OUTCOME_OK, "isolation", "no other task or timer tick runs on %s",
                    all.text);
        return;
    }
    checkup_add(checkup, OUTCOME_WARN, "isolation",
                "other tasks or the timer tick may run on %s, and make packets late",
                disturbed.text);
    checkup_remedy(checkup,
                   "If packet_spacing or no_stall breaks, boot with `isolcpus=%s nohz_full=%s`.",
                   all.text, all.text);
}

static void examine_cores(struct checkup *checkup, const struct patient *patient)
{
    const struct host_conf *host = patient->host;
    size_t stages =
        1 + (host->port_count ? 2 * patient->testbed->tester.lanes : 0) + (host->nic_count ? 1 : 0);

    for (size_t i = 0; i < host->core_count; i++) {
        if (may_run_on(host->cores[i]))
            continue;
        checkup_add(checkup, OUTCOME_BLOCKS, "cores",
                    "core %u does not exist, is offline, or lies outside this cpuset",
                    host->cores[i]);
        checkup_remedy(checkup, "Correct the host's `cores`; `lscpu -e` lists them.");
        return;
    }
    if (!host->core_count && patient->testbed->kind != TESTBED_HARDWARE) {
        checkup_add(checkup, OUTCOME_OK, "cores", "%zu stages share the CPUs, and sleep when idle",
                    stages);
        return;
    }
    if (host->core_count < stages) {
        checkup_add(checkup, OUTCOME_WARN, "cores",
                    "`cores` lists %zu for %zu stages, so they sleep when idle and are too late "
                    "for fine timing",
                    host->core_count, stages);
        checkup_remedy(checkup, "List %zu idle cores near the NIC in the host's `cores`.", stages);
        return;
    }
    for (size_t i = 0; i < host->core_count; i++)
        if (warn_of_placement(checkup, patient, i))
            return;
    checkup_add(checkup, OUTCOME_OK, "cores", "each of %zu stages has a core of its own", stages);
}

void examine_machine(struct checkup *checkup, const struct patient *patient)
{
    examine_programs(checkup);
    examine_hugepages(checkup, patient);
    examine_runtime_folder(checkup);
    examine_memlock(checkup, patient);
    examine_cores(checkup, patient);
    if (has_kind(patient, DEVICE_PCI_PORT) && patient->host->core_count)
        examine_isolation(checkup, patient->host);
    examine_privileges(checkup, patient);
}
