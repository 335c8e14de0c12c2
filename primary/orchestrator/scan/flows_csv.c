/* Every flow of a scan, for a spreadsheet. */
#include <inttypes.h>

#include "common/util/array.h"
#include "common/util/csv.h"
#include "primary/orchestrator/scan/scan.h"

static void write_probe(const struct scan *scan, const struct probe *probe, FILE *csv)
{
    static const char *const kinds[] = { "near", "far", "sweep", "retry", "load", "trace" };
    static const char *const outcomes[] = { "dead", "lossy", "slow", "late" };
    g_autofree char *lead = NULL;
    FILE *out = open_memstream(&lead, &(size_t){ 0 });

    if (!out)
        return;
    fprintf(out, "%u,%s", probe->round, kinds[probe->kind]);
    for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
        const struct scan_nic *nic = probe->ends[side];

        fprintf(out, ",%s,", scan_host_name(scan, nic));
        csv_text(out, nic->name);
        fputc(',', out);
        csv_text(out, nic->leaf ? nic->leaf->name : "");
    }
    fclose(out);
    for (const struct probe_flow *flow = probe->flows; flow < probe->flows + probe->count; flow++) {
        fprintf(csv, "%s,%u,%" PRIu64 ",%u,", lead, flow->port,
                (uint64_t)(flow->share * scan_expected_bps(scan, probe)), flow->packets);
        if (flow->resends != PROBE_UNCOUNTED)
            fprintf(csv, "%u", flow->resends);
        fprintf(csv, flow->rtt_ns > 0 ? ",%" PRIu64 "," : ",,", (uint64_t)flow->rtt_ns);
        if (flow->hop)
            csv_text(csv, flow->hop);
        fprintf(csv, ",%s\n",
                flow->defects              ? outcomes[__builtin_ctz(flow->defects)]
                : probe->kind >= KIND_LOAD ? ""
                                           : "good");
    }
}

void scan_write_flows(const struct scan *scan, FILE *out)
{
    fputs("round,kind,from_host,from_nic,from_leaf,to_host,to_nic,to_leaf,source_port,rate_bps,"
          "packets,resends,round_trip_ns,spine,outcome\n",
          out);
    EACH_IN (struct probe, probe, scan->probes)
        if (probe->whole)
            write_probe(scan, probe, out);
}
