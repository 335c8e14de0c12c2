#include "primary/orchestrator/run/disk_check.h"

#include <errno.h>
#include <glib.h>
#include <math.h>
#include <sys/statvfs.h>

#include "common/plan/plan.h"
#include "common/trace/record.h"
#include "common/util/arena.h"

#define LANE_PACKETS_PER_NS 0.1 /* more than a core sends, however fast the link */
#define BINS_PER_FLOW 3         /* first, middle and last packets */
#define SMALL_BYTES 1e6         /* the logger's own message covers a disk that is all but full */

static double wire_bytes(const struct plan *plan, const struct plan_group *group)
{
    struct roce_path path = plan_path(plan, group->first_flow, SIDE_REQUESTER);
    struct roce_header header = {
        .opcode = ROCE_WRITE_MIDDLE,
        .payload_bytes = group->conf.message_bytes / group->message_packets,
    };

    return ether_wire_bytes(roce_layout_of(&path, &header).icrc + ROCE_ICRC_BYTES);
}

static double sequenced_packets(const struct plan *plan, uint32_t group, double packet_ns)
{
    double packets = 0, pass_ns = 0;

    for (const struct plan_step *s = plan->steps; s < plan->steps + plan->step_count; s++) {
        packets += plan->flows[s->flow].group == group ? s->count : 0;
        pass_ns += s->count * fmax((double)s->gap_ns, packet_ns);
    }
    return packets * fmin((double)plan->duration_ns / pass_ns,
                          plan->repeat ? (double)plan->repeat : INFINITY);
}

static double data_packets(const struct plan *plan, uint32_t index)
{
    const struct plan_group *group = &plan->groups[index];
    double bytes = wire_bytes(plan, group);
    double most = (double)plan->link_bps / 8e9 * (double)plan->duration_ns * group->conf.senders;
    double packets = group->sequenced
                         ? sequenced_packets(plan, index, bytes * 8e9 / (double)plan->link_bps)
                         : fmin(plan_requested_bytes(plan, index, TIME_NEVER), most) / bytes;

    if (!group->conf.messages)
        return packets;
    return fmin(packets, (double)group->conf.messages * group->flow_count * group->message_packets);
}

static double group_records(const struct plan *plan, const struct plan_group *group, double packets)
{
    const struct plan_end *ends = plan->flows[group->first_flow].end;
    bool answered = ends[SIDE_RESPONDER].host != PLAN_NO_HOST &&
                    !(group->conf.open_loop && plan->role == ROLE_CP);
    int records_per_packet =
        ends[SIDE_REQUESTER].emulated +
        (ends[SIDE_RESPONDER].emulated && ends[SIDE_RESPONDER].host != PLAN_NO_HOST);
    double messages = packets / group->message_packets;
    double replies = answered ? fmax(messages, packets / group->conf.ack_every) : 0;

    if (plan->bin_ns)
        packets = fmin(packets, fmin(BINS_PER_FLOW, group->message_packets) * group->flow_count *
                                    ceil((double)plan->duration_ns / (double)plan->bin_ns));
    return records_per_packet * (packets + replies) +
           (ends[SIDE_REQUESTER].emulated ? 0 : (group->conf.workers ? 3 : 2) * messages);
}

/* What the streams will take if the flows send what they are asked to. */
static double needed_disk_bytes(const struct plan *plan, const struct testbed *testbed)
{
    double most = LANE_PACKETS_PER_NS * (double)plan->duration_ns * testbed->tester.lanes *
                  (double)testbed->host_count;
    double records = 0;

    for (uint32_t i = 0; i < plan->group_count; i++) {
        double packets = data_packets(plan, i);

        records += group_records(plan, &plan->groups[i],
                                 testbed->kind == TESTBED_MODEL ? packets : fmin(packets, most));
    }
    return records * sizeof(struct record);
}

/* Of the nearest folder that exists. Infinite if that cannot be told. */
static double free_bytes(const char *folder)
{
    g_autofree char *parent = g_path_get_dirname(folder);
    struct statvfs disk;

    if (statvfs(folder, &disk))
        return strcmp(parent, folder) ? free_bytes(parent) : INFINITY;
    return disk.f_blocks ? (double)disk.f_bavail * (double)disk.f_frsize : INFINITY;
}

static int refuse(struct plan *plan, const struct config *config, double available_bytes,
                  struct error *err)
{
    double needed_bytes = needed_disk_bytes(plan, &config->testbed);
    double unit = needed_bytes < 1e10 ? 1e6 : 1e9;
    const char *name = needed_bytes < 1e10 ? "MB" : "GB";
    const char *remedy = "widen `bin`, use longer messages, which draw fewer ACKs";

    if (!plan->bin_ns) {
        plan->bin_ns = config->scenario.bin_ns;

        double summary_bytes = needed_disk_bytes(plan, &config->testbed);

        if (summary_bytes < needed_bytes)
            remedy =
                textf("use summary mode (--set record=summary), which would take about %.0f %s",
                      ceil(summary_bytes / unit), name);
        else /* it folds packets, and not the steps of verbs */
            remedy = "use longer messages or a lower rate";
    }
    return error_set(err, -ENOSPC,
                     "%s would record about %.0f %s, and the disk has %.0f %s free; %s, or shorten "
                     "it, or choose another disk with -o",
                     config->scenario.name, ceil(needed_bytes / unit), name,
                     floor(available_bytes / unit), name, remedy);
}

int disk_check(const struct config *config, const char *folder, struct error *err)
{
    g_autofree struct plan *plan = g_new(struct plan, 1);
    double available_bytes = free_bytes(folder ? folder : "runs");
    int rc = plan_compile(&config->scenario, &config->testbed, 0, plan, err);

    if (!rc && needed_disk_bytes(plan, &config->testbed) > fmax(available_bytes, SMALL_BYTES))
        rc = refuse(plan, config, available_bytes, err);
    return rc;
}
