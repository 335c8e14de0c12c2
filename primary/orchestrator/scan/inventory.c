/* Which NICs take part, on which rails and under which leaves. */
#include "primary/orchestrator/scan/scan.h"

#include "common/util/array.h"
#include "common/util/counts.h"
#include "primary/orchestrator/system/progress.h"

#define FIND_NS (20 * NS_PER_S)
#define ALIKE_SHARE 0.1 /* so many of a rail's NICs with one speed are a kind of their own */

static const char *known(const char *word)
{
    return strcmp(word, "-") ? g_intern_string(word) : NULL;
}

void scan_take_nic(struct scan *scan, size_t host, const struct probe_line *line)
{
    g_auto(GStrv) words = g_strsplit(textf("%s", line->text ? line->text : ""), " ", 5);
    struct scan_nic report = { host,
                               (uint32_t)line->nic,
                               .port = (uint32_t)line->found.port,
                               .mtu_bytes = (uint32_t)line->found.mtu_bytes,
                               .speed_bps = line->found.speed_bps,
                               .busy = line->found.busy };

    if (!scan->reports || g_strv_length(words) < 4)
        return;
    report.device = g_intern_string(words[0]);
    report.name =
        report.port > 1 ? g_intern_string(textf("%s:%u", words[0], report.port)) : report.device;
    report.pci = known(words[2]);
    report.neighbour = known(words[3]);
    if (words[4] && *words[4])
        report.skipped = g_intern_string(words[4]);
    else if (roce_ip_parse(words[1], &report.address) || report.mtu_bytes < 256)
        report.skipped = "its interface has no usable address or MTU";
    g_ptr_array_add(scan->reports[host], g_memdup2(&report, sizeof(report)));
}

const char *scan_absence(const struct scan *scan, const struct scan_nic *nic)
{
    const char *problem = fanout_problem(scan->fanout, nic->host);

    return problem ? problem : scan->skipped[nic->host] ? scan->skipped[nic->host] : nic->skipped;
}

struct placing {
    struct scan *scan;
    GHashTable *rails, *leaves; /* by name */
    GHashTable *places;
    GHashTable *usable; /* for each device's name, on how many undescribed hosts it is usable */
    size_t undescribed;
    bool one_rail; /* no host has two NICs, so their names do not matter */
};

static void place(struct placing *placing, struct scan_nic *nic, const char *rail_name,
                  const char *leaf_name)
{
    struct scan *scan = placing->scan;
    const char *rail_key = placing->one_rail ? "" : rail_name;

    if (!(nic->rail = g_hash_table_lookup(placing->rails, rail_key))) {
        nic->rail =
            ARENA_NEW(struct rail, rail_name, g_ptr_array_new(), .leaves = g_ptr_array_new());
        g_hash_table_insert(placing->rails, (void *)rail_key, nic->rail);
        g_ptr_array_add(scan->rails, nic->rail);
    }
    if (!leaf_name && placing->one_rail && placing->places)
        leaf_name =
            g_hash_table_lookup(placing->places, host_login(&scan->testbed->hosts[nic->host]));
    if (leaf_name && *leaf_name && !(nic->leaf = g_hash_table_lookup(placing->leaves, leaf_name))) {
        nic->leaf = ARENA_NEW(struct leaf, leaf_name, g_ptr_array_new(), .rail = nic->rail);
        g_hash_table_insert(placing->leaves, (void *)leaf_name, nic->leaf);
        g_ptr_array_add(scan->leaves, nic->leaf);
        g_ptr_array_add(nic->rail->leaves, nic->leaf);
    }
    g_ptr_array_add(scan->nics, nic);
    if (scan_absence(scan, nic))
        return;
    g_ptr_array_add(nic->rail->nics, nic);
    if (nic->leaf)
        g_ptr_array_add(nic->leaf->nics, nic);
    else
        nic->rail->unplaced++;
}

static struct scan_nic *adopt(struct scan *scan, size_t host, const struct scan_nic *report,
                              const char *name, const char *lack)
{
    struct scan_nic absent = { host, PROBE_NICS_MAX, name, name, .skipped = lack };

    if (report && report->busy)
        scan->skipped[host] = "it is busy: its NICs carry other RDMA traffic";
    return g_memdup2(report ? report : &absent, sizeof(absent));
}

static void take_described(struct placing *placing, size_t host)
{
    const struct testbed *testbed = placing->scan->testbed;
    const struct host_conf *conf = &testbed->hosts[host];

    for (const struct nic_conf *nic = conf->nics; nic < conf->nics + conf->nic_count; nic++) {
        const struct roce_ip *address = nic_address(nic, &testbed->link);
        const char *device = testbed->kind == TESTBED_MODEL ? nic->name : nic->device;
        const char *lack = "the host has no such RoCE device or port";
        const struct scan_nic *found = NULL;

        EACH_IN (struct scan_nic, report, placing->scan->reports[host]) {
            if (found || strcmp(report->device, device) != 0 || report->port != nic->port)
                continue;
            lack = "it lacks the address that the testbed gives it";
            if (report->skipped || !roce_ip_is_set(address) ||
                roce_ip_equal(address, &report->address))
                found = report;
        }
        place(placing, adopt(placing->scan, host, found, device, lack), nic->name,
              *nic->leaf ? nic->leaf
              : found    ? found->neighbour
                         : NULL);
    }
}

/* A port that is down or missing matters only if most hosts use theirs. */
static bool is_usual(const struct placing *placing, const char *name)
{
    return 2 * counts_get(placing->usable, name) > placing->undescribed;
}

static void take_found(struct placing *placing, size_t host, GPtrArray *usual)
{
    struct scan *scan = placing->scan;
    size_t before = scan->nics->len;
    const char *previous = NULL;

    EACH_IN (struct scan_nic, report, scan->reports[host]) {
        if (report->name != previous &&
            (!report->skipped || (!placing->one_rail && is_usual(placing, report->name))))
            place(placing, adopt(scan, host, report, NULL, NULL), report->name, report->neighbour);
        previous = report->name;
    }
    if (scan->nics->len == before) {
        const struct scan_nic *any =
            scan->reports[host]->len ? scan->reports[host]->pdata[0] : NULL;

        scan->skipped[host] = any ? textf("its RoCE device cannot be used: %s", any->skipped)
                                  : "it has no RoCE device";
        return;
    }
    EACH_IN (const char, name, usual) {
        bool has_it = placing->one_rail;

        EACH_IN (struct scan_nic, report, scan->reports[host])
            has_it |= report->name == name;
        if (!has_it)
            place(placing,
                  adopt(scan, host, NULL, name, "the host lacks this device, which most have"),
                  name, NULL);
    }
}

/* Returns the names that most undescribed hosts have, in the order of first sight. */
static GPtrArray *count_devices(struct placing *placing)
{
    const struct scan *scan = placing->scan;
    GPtrArray *names = g_ptr_array_new();

    for (size_t host = 0; host < scan->testbed->host_count; host++) {
        size_t nics = scan->testbed->hosts[host].nic_count;
        const char *previous = NULL;

        placing->undescribed += !nics && scan->reports[host]->len;
        EACH_IN (struct scan_nic, report, scan->reports[host]) {
            if (scan->testbed->hosts[host].nic_count || report->skipped || report->name == previous)
                continue;
            previous = report->name;
            if (counts_add(placing->usable, previous) == 1)
                g_ptr_array_add(names, (void *)previous);
            nics++;
        }
        placing->one_rail &= nics < 2;
    }
    for (guint i = names->len; i--;)
        if (!is_usual(placing, names->pdata[i]))
            g_ptr_array_remove_index(names, i);
    return names;
}

/* A port that came up slower than its rail's is held against them; a whole kind of NIC is not. */
static void expect_speeds(const struct scan *scan, struct rail *rail)
{
    const struct link_conf *link = &scan->testbed->link;
    g_autofree double *speeds = g_new(double, rail->nics->len);
    g_autoptr(GHashTable) counts = g_hash_table_new(g_int64_hash, g_int64_equal);
    size_t count = 0;

    EACH_IN (struct scan_nic, nic, rail->nics) {
        nic->speed_bps = nic->speed_bps ? nic->speed_bps : link->rate_bps;
        speeds[count++] = (double)nic->speed_bps;
        counts_add(counts, &nic->speed_bps);
    }
    rail->speed_bps = (uint64_t)peers_median(speeds, count, true);
    EACH_IN (struct scan_nic, nic, rail->nics) {
        double alike = (double)counts_get(counts, &nic->speed_bps);

        nic->expected_bps = alike >= MAX(ALIKE_SHARE * (double)count, SCAN_FEW_PORTS)
                                ? nic->speed_bps
                                : rail->speed_bps;
        if (count < 2)
            nic->skipped = "no other host has a NIC on its rail";
    }
}

static void note_crossing(struct rail *rail)
{
    const struct leaf *seen = NULL;

    EACH_IN (struct scan_nic, nic, rail->nics) {
        rail->crosses |= seen && nic->leaf && nic->leaf != seen;
        seen = nic->leaf ? nic->leaf : seen;
    }
}

/* A leaf may have NICs of several rails, and can be swept only on one that reaches another leaf. */
static void find_company(struct leaf *leaf)
{
    struct rail *best = leaf->rail;

    if (leaf->rail->leaves->len > 1)
        return;
    g_ptr_array_remove(leaf->rail->leaves, leaf);
    EACH_IN (struct scan_nic, nic, leaf->nics)
        if (nic->rail->crosses && (!best->crosses || nic->rail->leaves->len > best->leaves->len))
            best = nic->rail;
    leaf->rail = best;
    g_ptr_array_add(best->leaves, leaf);
}

static void place_all(struct scan *scan, GHashTable *places)
{
    g_autoptr(GHashTable) rails = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) leaves = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) usable = g_hash_table_new(NULL, NULL);
    struct placing placing = { scan, rails, leaves, places, usable, .one_rail = true };
    g_autoptr(GPtrArray) usual = count_devices(&placing);

    for (size_t host = 0; host < scan->testbed->host_count; host++) {
        if (scan->testbed->hosts[host].nic_count)
            take_described(&placing, host);
        else if (!fanout_problem(scan->fanout, host))
            take_found(&placing, host, usual);
        scan->first_nic[host + 1] = scan->nics->len;
    }
    EACH_IN (struct rail, rail, scan->rails) {
        expect_speeds(scan, rail);
        note_crossing(rail);
    }
    EACH_IN (struct leaf, leaf, scan->leaves)
        find_company(leaf);
    if (places && g_hash_table_size(places) && !placing.one_rail && !scan->leaves->len)
        text_list_add(
            &scan->survey.warnings,
            "Slurm's topology was not used: it places hosts, and these have several NICs.");
}

int scan_find_nics(struct scan *scan, GHashTable *places, struct error *err)
{
    size_t hosts = scan->testbed->host_count;

    scan->reports = g_new(GPtrArray *, hosts);
    for (size_t host = 0; host < hosts; host++)
        scan->reports[host] = g_ptr_array_new_with_free_func(g_free);
    progress_show(-1, "finding the NICs");
    fanout_order_all(scan->fanout, textf("find %u", scan->testbed->link.ip_version));

    int rc = fanout_sync(scan->fanout, FIND_NS, err);

    if (!rc)
        place_all(scan, places);
    for (size_t host = 0; host < hosts; host++)
        g_ptr_array_unref(scan->reports[host]);
    g_clear_pointer(&scan->reports, g_free);
    return rc;
}
