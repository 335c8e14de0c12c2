#include "primary/orchestrator/doctor/draft.h"

#include <glib.h>
#include <inttypes.h>

#include "common/config/units.h"
#include "common/machine/device.h"
#include "primary/orchestrator/remote/start_host.h"

#define TESTER_ADDRESSES 8U
#define USUAL_DSCP 26
#define USUAL_CNP_DSCP 48
#define USUAL_RATE_BPS UINT64_C(100000000000)

struct draft_writer {
    GString *text;
    struct draft_host *hosts;  /* those that have a device; the first is the tester */
    struct used_address *used; /* by any device, or by the ports so far */
    uint32_t users;            /* how many devices and ports those are */
    bool six;
};

#define put(writer, ...) g_string_append_printf((writer)->text, __VA_ARGS__)

static const char *ip_text(const struct roce_ip *ip)
{
    char text[ROCE_IP_TEXT_MAX];

    return textf("%s", roce_ip_format(ip, text));
}

/* The lowest among the hosts that have one; 0 if none does. */
static int64_t least(const struct draft_writer *writer, enum link_setting setting)
{
    int64_t lowest = 0;

    EACH (host, writer->hosts)
        if (host->device->settings[setting] > 0 &&
            (!lowest || host->device->settings[setting] < lowest))
            lowest = host->device->settings[setting];
    return lowest;
}

/* Returns the first host that shows the setting, or NULL. */
static const struct draft_host *put_disagreement(struct draft_writer *writer,
                                                 enum link_setting setting, const char *noun)
{
    const struct draft_host *first = NULL;
    const char *values = "";
    bool differ = false;

    EACH (host, writer->hosts) {
        int64_t value = host->device->settings[setting];

        if (value < 0)
            continue;
        first = first ? first : host;
        differ |= value != first->device->settings[setting];
        values = textf("%s %s %" PRId64 ";", values, host->conf->name, value);
    }
    if (differ)
        put(writer, "    # CHECK: the hosts differ in %s:%s\n", noun, values);
    return first;
}

static void put_class(struct draft_writer *writer, enum link_setting setting, const char *key,
                      unsigned usual)
{
    const struct draft_host *host = put_disagreement(writer, setting, key);

    if (host)
        put(writer, "    %s = %" PRId64 "; # from %s on %s\n", key,
            host->device->settings[setting] % 64,
            setting == LINK_DSCP ? host->device->dscp_from : "the DCQCN settings",
            host->conf->name);
    else
        put(writer, "    %s = %u; # CHECK: no host shows one, and this is only the usual\n", key,
            usual);
}

static void put_link(struct draft_writer *writer)
{
    uint64_t rate_bps = (uint64_t)least(writer, LINK_SPEED_BPS);
    int64_t vlan = writer->hosts->device->settings[LINK_VLAN];
    uint32_t mtu = device_roce_mtu(least(writer, LINK_MTU),
                                   device_header_bytes(&(struct device){ .kind = DEVICE_NIC }, 4));
    const char *rate = UNITS_TEXT(UNITS_RATE, rate_bps ? rate_bps : USUAL_RATE_BPS);
    const char *limit = UNITS_TEXT(UNITS_RATE, (rate_bps ? rate_bps : USUAL_RATE_BPS) / 10);

    put(writer, "link = {\n");
    put_disagreement(writer, LINK_SPEED_BPS, "bit/s");
    put(writer, "    rate = \"%s\"; # %s\n", rate,
        rate_bps ? "the slowest link; of a bond, one member" : "CHECK: no host knows its speed");
    put_disagreement(writer, LINK_MTU, "MTU");
    put(writer, "    mtu = %u; # what an interface MTU of %" PRId64 " carries\n", mtu ? mtu : 256,
        least(writer, LINK_MTU));
    put_class(writer, LINK_DSCP, "dscp", USUAL_DSCP);
    put_class(writer, LINK_CNP_DSCP, "cnp_dscp", USUAL_CNP_DSCP);
    put_disagreement(writer, LINK_VLAN, "VLAN (0: untagged)");
    if (vlan > 0)
        put(writer, "    vlan = %" PRId64 ";\n", vlan);
    put(writer,
        "%s};\n\n"
        "# CHECK: what your fabric can bear. A test that needs more is refused, and many need\n"
        "# the whole link: rate = \"%s\".\n"
        "limits = { rate = \"%s\"; duration = \"1s\"; pause = \"1ms\"; };\n\n",
        writer->six ? "    ip = 6;\n" : "", rate, limit);
}

static void put_facts(struct draft_writer *writer, const char *lead,
                      const struct roce_device *device)
{
    put(writer, "        # %s%s: %s, %s, on %s", lead, device->name, ip_text(&device->address),
        device->roce_off ? "with RoCE switched off" : textf("GID %u", device->gid_index),
        device->interface);
    EACH (member, LENGTH(device->members) > 1 ? device->members : NULL)
        put(writer, "%s%s", member == device->members ? ", a bond of " : " and ", member->text);
    put(writer, ", MTU %" PRId64 "%s\n", MAX(device->settings[LINK_MTU], 0),
        device->up ? "" : ". CHECK: it is down");
}

/* Through the router of the first host that is not on the port's own link. */
static void put_gateway(struct draft_writer *writer, const struct roce_device *device,
                        const char *lead)
{
    const struct draft_host *far =
        FIND(host, writer->hosts, !subnet_holds(device, &host->device->address));

    if (!far)
        return;
    const struct roce_ip *gateway = subnet_gateway(device, &far->device->address);
    const struct used_address *neighbour =
        FIND(used, device->used,
             gateway && roce_ip_equal(&used->ip, gateway) && roce_mac_is_set(&used->mac));
    char mac[ROCE_MAC_TEXT_MAX];

    if (neighbour)
        put(writer, "%s    gateway_mac = \"%s\"; # of %s\n", lead,
            roce_mac_format(&neighbour->mac, mac), ip_text(gateway));
    else if (gateway)
        put(writer,
            "%s    # CHECK: add gateway_mac, which `ip neighbour` shows after a ping of %s\n", lead,
            ip_text(gateway));
    else
        put(writer, "%s    # CHECK: %s has no route to %s; add gateway_mac\n", lead,
            device->interface, far->conf->name);
}

static void take_address(struct draft_writer *writer, struct roce_ip ip)
{
    writer->used = ARENA_NEW(struct used_address, .next = writer->used, .ip = ip);
}

static void put_port_addresses(struct draft_writer *writer, const struct roce_device *device,
                               uint32_t wanted, const char *lead)
{
    struct roce_ip first;
    uint32_t count = subnet_spare(device, writer->used, wanted, &first);

    /* Never the host's own, whose RoCE the port would take. These are reserved for benchmarks. */
    if (!count) {
        roce_ip_parse(writer->six ? "2001:2::" : "198.19.0.0", &first);
        first = roce_ip_add(&first, writer->users);
    }
    put(writer, "%s    # CHECK: %s\n%s    %s = \"%s\"; addresses = %u;\n", lead,
        count ? "a guess. No host knew of these addresses; see that nobody has them."
              : "its subnet has no spare address. Replace this with one that is routed to it.",
        lead, writer->six ? "address6" : "address", ip_text(&first), count ? count : 1);
    for (uint32_t i = 0; i < count; i++)
        take_address(writer, roce_ip_add(&first, i));
    writer->users++;
}

/* Only the first host's port is live: opening one takes privileges, and addresses. */
static void put_port(struct draft_writer *writer, const struct roce_device *device, bool tester)
{
    const char *lead = tester ? "        " : "        # ";
    bool mlx5 = text_is(device->driver, "mlx5_core");

    if (!tester)
        put(writer, "        # To test the switch, uncomment this port on two hosts or more:\n");
    put(writer, "%sports = ({\n%s    name = \"p0\"; device = ", lead, lead);
    if (mlx5)
        put(writer, "\"pci:%s\";\n", device->pci);
    else
        put(writer, "\"pcap:%s\"; # CHECK: no mlx5 NIC, so only low rates work\n",
            device->members ? device->members->text : "");
    put(writer, "%s    roles = [%s];\n", lead,
        tester ? "\"np\", \"rp\", \"cp_receiver\"" : "\"cp_sender\"");
    put_port_addresses(writer, device, tester ? TESTER_ADDRESSES : 1, lead);
    put_gateway(writer, device, lead);
    put(writer, "%s});\n", lead);
}

static void put_nic(struct draft_writer *writer, const struct draft_host *host)
{
    put(writer, "        nics = ({\n            name = \"nic\"; device = \"%s\";",
        host->device->name);
    if (host->device->port > 1)
        put(writer, " port = %u;", host->device->port);
    put(writer, " roles = [%s];\n            %s = \"%s\";\n        });\n",
        LENGTH(writer->hosts) <= 2    ? "\"sender\", \"receiver\""
        : host == writer->hosts->next ? "\"receiver\""
                                      : "\"sender\"",
        writer->six ? "address6" : "address", ip_text(&host->device->address));
}

static void put_host(struct draft_writer *writer, const struct draft_host *host)
{
    put(writer, "    {\n        name = \"%s\"; launcher = \"%s\";%s\n", host->conf->name,
        launcher_of(host->conf)->name,
        *host->conf->login ? textf(" login = \"%s\";", host->conf->login) : "");
    put_facts(writer, "", host->device);
    EACH (other, host->devices)
        if (other != host->device)
            put_facts(writer, "Not used: ", other);
    if (*host->device->cores)
        put(writer, "        cores = [%s]; # CHECK: near the NIC; they must be idle\n",
            host->device->cores);
    if (host != writer->hosts)
        put_nic(writer, host);
    put_port(writer, host->device, host == writer->hosts);
    put(writer, "    }%s\n", host->next ? "," : "");
}

char *draft_text(const struct draft_host *hosts, const char *launch)
{
    struct draft_writer writer = { .text = g_string_new(
                                       "# A draft by `anytest doctor --write-testbed`. Settle each "
                                       "line that is marked CHECK, then\n"
                                       "# run `anytest doctor --testbed` on this file. `anytest "
                                       "help keys` explains every key.\n"
                                       "kind = \"hardware\";\n\n") };

    EACH (host, hosts) {
        if (host->device)
            APPEND(writer.hosts, *host);
        writer.users += (uint32_t)LENGTH(host->devices);
        EACH (device, host->devices)
            EACH (used, device->used)
                take_address(&writer, used->ip);
    }
    g_assert(writer.hosts);
    writer.six = !roce_ip_is_v4(&writer.hosts->device->address);
    put_link(&writer);
    put(&writer,
        "%s# What you believe is configured. Only what is declared is judged.\n"
        "# declared = { np = { cnp_interval = \"4us\"; }; rp = { first_cut = 0.5; }; };\n\n"
        "# The first host is the tester, and the NICs of the others are tested.%s\nhosts = (\n",
        launch, writer.hosts->next ? "" : " CHECK: add one.");
    EACH (host, writer.hosts)
        put_host(&writer, host);
    put(&writer, ");\n");
    return g_string_free(writer.text, false);
}
