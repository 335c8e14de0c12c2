#include "primary/orchestrator/doctor/draft.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/config/units.h"
#include "common/machine/device.h"
#include "common/util/member.h"
#include "primary/orchestrator/doctor/subnet.h"
#include "primary/orchestrator/remote/start_host.h"

#define TESTER_ADDRESSES 8U
#define USUAL_DSCP 26
#define USUAL_CNP_DSCP 48
#define USUAL_RATE_BPS UINT64_C(100000000000)

struct writer {
    FILE *out;
    const struct host_conf *confs[TESTBED_HOSTS_MAX]; /* of the hosts that have a device */
    const struct draft_host *hosts[TESTBED_HOSTS_MAX];
    size_t count;
    json_t *known; /* every device of every host, and the addresses handed out so far */
    bool six;
};

/* A host's own text, made safe inside quotes and comments. */
static struct sysfs_text plain(const json_t *text)
{
    struct sysfs_text safe = sysfs_text_of(json_is_string(text) ? json_string_value(text) : "");

    for (char *c = safe.text; (c = strpbrk(c, "\"\\\n")); c++)
        *c = '?';
    return safe;
}

#define FACT(device, key) plain(json_object_get(device, key)).text

/* The lowest among the hosts that have one; 0 if none does. */
static uint64_t least(const struct writer *writer, const char *key)
{
    uint64_t lowest = 0;

    for (size_t i = 0; i < writer->count; i++) {
        json_int_t value = json_integer_value(json_object_get(writer->hosts[i]->device, key));

        if (value > 0 && (!lowest || (uint64_t)value < lowest))
            lowest = (uint64_t)value;
    }
    return lowest;
}

static void put_disagreement(const struct writer *writer, const char *key, const char *noun)
{
    const json_t *first = NULL;
    bool differ = false;

    for (size_t i = 0; i < writer->count; i++) {
        const json_t *value = json_object_get(writer->hosts[i]->device, key);

        differ |= first && value && !json_equal(first, value);
        first = first ? first : value;
    }
    if (!differ)
        return;
    fprintf(writer->out, "    # CHECK: the hosts differ in %s:", noun);
    for (size_t i = 0; i < writer->count; i++)
        if (json_object_get(writer->hosts[i]->device, key))
            fprintf(writer->out, " %s %" PRIu64 ";", writer->confs[i]->name,
                    member_count(writer->hosts[i]->device, key));
    fputc('\n', writer->out);
}

static void put_class(const struct writer *writer, const char *key, unsigned usual)
{
    put_disagreement(writer, key, key);
    for (size_t i = 0; i < writer->count; i++) {
        const json_t *device = writer->hosts[i]->device;

        if (!json_object_get(device, key))
            continue;
        fprintf(writer->out, "    %s = %" PRIu64 "; # from %s on %s\n", key,
                member_count(device, key) % 64,
                strcmp(key, "dscp") ? "the DCQCN settings" : FACT(device, "dscp_from"),
                writer->confs[i]->name);
        return;
    }
    fprintf(writer->out, "    %s = %u; # CHECK: no host shows one, and this is only the usual\n",
            key, usual);
}

static void put_link(const struct writer *writer)
{
    uint64_t rate_bps = least(writer, "speed_bps");
    uint64_t vlan = member_count(writer->hosts[0]->device, "vlan");
    uint32_t mtu = device_roce_mtu((int64_t)least(writer, "mtu"),
                                   device_header_bytes(&(struct device){ .kind = DEVICE_NIC }, 4));
    char rate[UNITS_TEXT_MAX], limit[UNITS_TEXT_MAX];

    units_format(UNITS_RATE, rate_bps ? rate_bps : USUAL_RATE_BPS, rate);
    units_format(UNITS_RATE, (rate_bps ? rate_bps : USUAL_RATE_BPS) / 10, limit);
    fputs("link = {\n", writer->out);
    put_disagreement(writer, "speed_bps", "bit/s");
    fprintf(writer->out, "    rate = \"%s\"; # %s\n", rate,
            rate_bps ? "the slowest link; of a bond, one member"
                     : "CHECK: no host knows its speed");
    put_disagreement(writer, "mtu", "MTU");
    fprintf(writer->out, "    mtu = %u; # what an interface MTU of %" PRIu64 " carries\n",
            mtu ? mtu : 256, least(writer, "mtu"));
    put_class(writer, "dscp", USUAL_DSCP);
    put_class(writer, "cnp_dscp", USUAL_CNP_DSCP);
    put_disagreement(writer, "vlan", "VLAN (0: untagged)");
    if (vlan)
        fprintf(writer->out, "    vlan = %" PRIu64 ";\n", vlan);
    fprintf(writer->out,
            "%s};\n\n"
            "# CHECK: what your fabric can bear. A test that needs more is refused, and many need\n"
            "# the whole link: rate = \"%s\".\n"
            "limits = { rate = \"%s\"; duration = \"1s\"; pause = \"1ms\"; };\n\n",
            writer->six ? "    ip = 6;\n" : "", rate, limit);
}

static void put_facts(FILE *out, const char *lead, const json_t *device)
{
    const json_t *members = json_object_get(device, "members");

    fprintf(out, "        # %s%s: %s, ", lead, FACT(device, "device"), FACT(device, "address"));
    if (member_flag(device, "roce_off"))
        fputs("with RoCE switched off", out);
    else
        fprintf(out, "GID %" PRIu64, member_count(device, "gid_index"));
    fprintf(out, ", on %s", FACT(device, "interface"));
    for (size_t i = 0; json_array_size(members) > 1 && i < json_array_size(members); i++)
        fprintf(out, "%s%s", i ? " and " : ", a bond of ", plain(json_array_get(members, i)).text);
    fprintf(out, ", MTU %" PRIu64 "%s\n", member_count(device, "mtu"),
            member_flag(device, "up") ? "" : ". CHECK: it is down");
}

/* Through the router of the first host that is not on the port's own link. */
static void put_gateway(const struct writer *writer, const json_t *device, const char *lead)
{
    for (size_t i = 0; i < writer->count; i++) {
        struct roce_ip other = subnet_address(writer->hosts[i]->device);
        const char *gateway = subnet_gateway(device, &other);
        struct roce_mac mac;
        char text[ROCE_MAC_TEXT_MAX];
        struct sysfs_text said = sysfs_text_of(gateway);

        if (subnet_holds(device, &other))
            continue;
        said.text[strcspn(said.text, "\n")] = '\0';
        if (!roce_mac_parse(member_text(json_object_get(device, "neighbours"), gateway), &mac))
            fprintf(writer->out, "%s    gateway_mac = \"%s\"; # of %s\n", lead,
                    roce_mac_format(&mac, text), said.text);
        else if (*gateway)
            fprintf(
                writer->out,
                "%s    # CHECK: add gateway_mac, which `ip neighbour` shows after a ping of %s\n",
                lead, said.text);
        else
            fprintf(writer->out, "%s    # CHECK: %s has no route to %s; add gateway_mac\n", lead,
                    FACT(device, "interface"), writer->confs[i]->name);
        return;
    }
}

static void put_port_addresses(const struct writer *writer, const json_t *device, uint32_t wanted,
                               const char *lead)
{
    struct roce_ip first;
    uint32_t count = subnet_spare(device, writer->known, wanted, &first);
    json_t *taken = json_object();
    char text[ROCE_IP_TEXT_MAX];

    /* Never the host's own, whose RoCE the port would take. These are reserved for benchmarks. */
    if (!count) {
        roce_ip_parse(writer->six ? "2001:2::" : "198.19.0.0", &first);
        first = roce_ip_add(&first, (uint32_t)json_array_size(writer->known));
    }
    fprintf(writer->out, "%s    # CHECK: %s\n%s    %s = \"%s\"; addresses = %u;\n", lead,
            count ? "a guess. No host knew of these addresses; see that nobody has them."
                  : "its subnet has no spare address. Replace this with one that is routed to it.",
            lead, writer->six ? "address6" : "address", roce_ip_format(&first, text),
            count ? count : 1);
    for (uint32_t i = 0; i < count; i++) {
        struct roce_ip address = roce_ip_add(&first, i);

        json_object_set(taken, roce_ip_format(&address, text), json_true());
    }
    json_array_append_new(writer->known, json_pack("{so}", "prefixes", taken));
}

/* Only the first host's port is live: opening one takes privileges, and addresses. */
static void put_port(const struct writer *writer, const json_t *device, bool tester)
{
    const char *lead = tester ? "        " : "        # ";
    bool mlx5 = member_is(device, "driver", "mlx5_core");

    if (!tester)
        fputs("        # To test the switch, uncomment this port on two hosts or more:\n",
              writer->out);
    fprintf(writer->out, "%sports = ({\n%s    name = \"p0\"; device = \"%s:%s\";%s\n", lead, lead,
            mlx5 ? "pci" : "pcap",
            mlx5 ? FACT(device, "pci")
                 : plain(json_array_get(json_object_get(device, "members"), 0)).text,
            mlx5 ? "" : " # CHECK: no mlx5 NIC, so only low rates work");
    fprintf(writer->out, "%s    roles = [%s];\n", lead,
            tester ? "\"np\", \"rp\", \"cp_receiver\"" : "\"cp_sender\"");
    put_port_addresses(writer, device, tester ? TESTER_ADDRESSES : 1, lead);
    put_gateway(writer, device, lead);
    fprintf(writer->out, "%s});\n", lead);
}

static void put_nic(const struct writer *writer, size_t index)
{
    const json_t *device = writer->hosts[index]->device;

    fprintf(writer->out, "        nics = ({\n            name = \"nic\"; device = \"%s\";",
            FACT(device, "device"));
    if (member_count(device, "port") > 1)
        fprintf(writer->out, " port = %" PRIu64 ";", member_count(device, "port"));
    fprintf(writer->out, " roles = [%s];\n            %s = \"%s\";\n        });\n",
            writer->count <= 2 ? "\"sender\", \"receiver\""
            : index == 1       ? "\"receiver\""
                               : "\"sender\"",
            writer->six ? "address6" : "address", FACT(device, "address"));
}

static void put_cores(FILE *out, const json_t *cores)
{
    for (size_t i = 0; i < json_array_size(cores); i++)
        fprintf(out, "%s%" JSON_INTEGER_FORMAT, i ? ", " : "        cores = [",
                json_integer_value(json_array_get(cores, i)));
    if (json_array_size(cores))
        fputs("]; # CHECK: near the NIC; they must be idle\n", out);
}

static void put_host(const struct writer *writer, size_t index)
{
    const struct host_conf *conf = writer->confs[index];
    const struct draft_host *host = writer->hosts[index];
    json_t *other;
    size_t i;

    fprintf(writer->out, "    {\n        name = \"%s\"; launcher = \"%s\";", conf->name,
            launcher_of(conf)->name);
    if (*conf->login)
        fprintf(writer->out, " login = \"%s\";", conf->login);
    fputc('\n', writer->out);
    put_facts(writer->out, "", host->device);
    json_array_foreach (host->devices, i, other)
        if (other != host->device)
            put_facts(writer->out, "Not used: ", other);
    put_cores(writer->out, json_object_get(host->device, "cores"));
    if (index)
        put_nic(writer, index);
    put_port(writer, host->device, !index);
    fprintf(writer->out, "    }%s\n", index + 1 < writer->count ? "," : "");
}

static void put_launch(FILE *out, const struct config *outline)
{
    char *text = config_text(outline, CONFIG_TESTBED);
    const char *start = text ? strstr(text, "\nlaunch = {") : NULL;
    const char *end = start ? strstr(start, "\n};\n") : NULL;

    if (end)
        fprintf(out, "%.*s\n};\n\n", (int)(end - start - 1), start + 1);
    free(text);
}

static void put_testbed(struct writer *writer, const struct config *outline, bool with_launch)
{
    struct roce_ip first = subnet_address(writer->hosts[0]->device);

    writer->six = !roce_ip_is_v4(&first);
    fputs("# A draft by `anytest doctor --write-testbed`. Settle each line that is marked CHECK, "
          "then\n"
          "# run `anytest doctor --testbed` on this file. `anytest help keys` explains every key.\n"
          "kind = \"hardware\";\n\n",
          writer->out);
    put_link(writer);
    if (with_launch)
        put_launch(writer->out, outline);
    fprintf(writer->out,
            "# What you believe is configured. Only what is declared is judged.\n"
            "# declared = { np = { cnp_interval = \"4us\"; }; rp = { first_cut = 0.5; }; };\n\n"
            "# The first host is the tester, and the NICs of the others are tested.%s\nhosts = (\n",
            writer->count > 1 ? "" : " CHECK: add one.");
    for (size_t i = 0; i < writer->count; i++)
        put_host(writer, i);
    fputs(");\n", writer->out);
}

char *draft_text(const struct config *outline, const struct draft_host *hosts, bool with_launch)
{
    char *text = NULL;
    size_t size;
    struct writer writer = { .out = open_memstream(&text, &size) };

    if (!writer.out)
        return NULL;
    writer.known = json_array();
    for (size_t i = 0; i < outline->testbed.host_count; i++) {
        json_array_extend(writer.known, (json_t *)hosts[i].devices);
        if (!hosts[i].device)
            continue;
        writer.confs[writer.count] = &outline->testbed.hosts[i];
        writer.hosts[writer.count++] = &hosts[i];
    }
    if (writer.count)
        put_testbed(&writer, outline, with_launch);
    json_decref(writer.known);
    if (ferror(writer.out) | fclose(writer.out)) {
        free(text);
        return NULL;
    }
    return text;
}
