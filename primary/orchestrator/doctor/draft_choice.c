/* Which of a host's devices a draft uses. */
#include "common/util/member.h"
#include "primary/orchestrator/doctor/draft.h"
#include "primary/orchestrator/doctor/subnet.h"

/* Higher bits count for more. `tester` is NULL until one has been chosen. */
static uint64_t merit(const json_t *device, const json_t *tester)
{
    struct roce_ip address = subnet_address(device), theirs = subnet_address(tester);
    const bool traits[] = {
        member_flag(device, "up"),
        tester && subnet_holds(tester, &address),
        tester && *subnet_gateway(device, &theirs),
        tester && member_is(device, "device", member_text(tester, "device")),
        tester && member_count(device, "vlan") == member_count(tester, "vlan"),
        roce_ip_is_v4(&address),
    };
    uint64_t merit = 1;

    if (tester &&
        (member_flag(device, "roce_off") || roce_ip_is_v4(&address) != roce_ip_is_v4(&theirs)))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(traits); i++)
        merit = merit << 1 | traits[i];
    merit = merit << 32 | (member_count(device, "speed_bps") / 1000000 & UINT32_MAX);
    merit = merit << 16 | (member_count(device, "mtu") & UINT16_MAX);
    return merit << 1 | member_flag(device, "roce_off"); /* it cannot keep RoCE from the tester */
}

static bool is_taken(const struct draft_host *hosts, size_t count, const json_t *device)
{
    for (size_t i = 0; i < count; i++)
        if (member_is(hosts[i].device, "address", member_text(device, "address")))
            return true;
    return false;
}

void draft_choose(const struct testbed *testbed, const struct visit *visits,
                  struct draft_host *hosts)
{
    const json_t *tester = NULL;

    for (size_t h = 0; h < testbed->host_count; h++) {
        struct draft_host *host = &hosts[h];
        uint64_t best = 0;
        json_t *device;
        size_t i;

        *host = (struct draft_host){ .devices = json_object_get(visits[h].answer, "devices") };
        json_array_foreach (host->devices, i, device) {
            if (merit(device, tester) > best && !is_taken(hosts, h, device)) {
                best = merit(device, tester);
                host->device = device;
            }
        }
        device = json_array_get(host->devices, 0); /* those with RoCE come first */
        host->lack = !device ? "it has no RDMA device with a RoCE v2 address"
                     : member_flag(device, "roce_off")
                         ? "its RoCE is switched off, so it can only be the tester, the first host"
                         : "its RoCE addresses are an earlier host's, or of the other IP version";
        if (!tester)
            tester = host->device;
    }
}
