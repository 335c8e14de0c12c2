#include "primary/orchestrator/doctor/answers.h"

#include <glib.h>

#include "common/util/member.h"
#include "common/util/text.h"

struct check_list answer_checks(const json_t *answer)
{
    struct check_list checks = { 0 };
    json_t *row;
    size_t i;

    json_array_foreach (json_object_get(answer, "checks"), i, row) {
        enum check_outcome outcome = member_flag(row, "blocks") ? CHECK_BLOCKS : CHECK_OK;

        while (outcome < CHECK_FAIL && !member_is(row, "outcome", check_outcome_name(outcome)))
            outcome++;
        checks.subject = member_text(row, "subject");
        check_add(&checks, outcome, member_copy(row, "check"), "%s", member_text(row, "detail"));
        if (*member_text(row, "remedy"))
            check_remedy(&checks, "%s", member_text(row, "remedy"));
    }
    checks.subject = NULL;
    return checks;
}

struct device_firmware *answer_firmware(const json_t *answer)
{
    struct device_firmware *list = NULL;
    const char *device;
    json_t *versions;

    json_object_foreach (json_object_get(answer, "versions"), device, versions)
        APPEND(list,
               (struct device_firmware){ NULL, textf("%s", device), member_copy(versions, "board"),
                                         member_copy(versions, "firmware") });
    return list;
}

void answer_snapshots(const json_t *answer, const char *host, struct census *census)
{
    struct sample_origin origin = { 0 };
    json_t *lines, *line;
    const char *device;
    size_t i;

    json_object_foreach (json_object_get(answer, "snapshots"), device, lines) {
        origin.file++; /* two devices on one interface are not two readings of it */
        json_array_foreach (lines, i, line) {
            const char *text = json_string_value(line);
            struct nic *nic = text ? census_take_line(census, host, text, &origin) : NULL;

            if (nic)
                nic->subject = g_intern_string(device);
        }
    }
}

static const char *safe_text(const json_t *json)
{
    g_autofree char *text = g_strdup(json_is_string(json) ? json_string_value(json) : "");

    return textf("%s", g_strdelimit(text, "\"\\\n", '?'));
}

static void add_used(struct roce_device *device, const char *address, const json_t *mac)
{
    struct used_address used = { .next = device->used };

    if (json_is_string(mac))
        roce_mac_parse(json_string_value(mac), &used.mac);
    if (!roce_ip_parse(address, &used.ip))
        device->used = arena_copy(&used, sizeof(used));
}

/* `to` is "default" or ADDRESS[/LENGTH]. */
static void add_route(struct roce_device *device, const char *to, const char *via)
{
    const char *slash = strchr(to, '/');
    bool is_default = text_is(to, "default");
    struct gateway_route route = { 0 };

    add_used(device, via, NULL);
    if (roce_ip_parse(via, &route.gateway) ||
        roce_ip_parse(is_default ? via : textf("%.*s", (int)strcspn(to, "/"), to), &route.network))
        return;
    unsigned bits = address_bits(&route.network);
    unsigned long length = is_default ? 0 : slash ? strtoul(slash + 1, NULL, 10) : bits;

    route.host_bits = bits - (unsigned)length;
    if (length <= bits)
        APPEND(device->routes, route);
}

static void read_network(const json_t *json, struct roce_device *device)
{
    json_t *prefixes = json_object_get(json, "prefixes"), *item;
    const json_t *length = json_object_get(prefixes, member_text(json, "address"));
    const char *address;
    size_t i;

    roce_ip_parse(member_text(json, "address"), &device->address);
    if (length && json_integer_value(length) <= address_bits(&device->address))
        device->host_bits = address_bits(&device->address) - (unsigned)json_integer_value(length);
    json_object_foreach (prefixes, address, item)
        add_used(device, address, NULL);
    json_object_foreach (json_object_get(json, "neighbours"), address, item)
        add_used(device, address, item);
    json_array_foreach (json_object_get(json, "gateways"), i, item)
        add_route(device, member_text(item, "to"), member_text(item, "via"));
}

static struct roce_device read_device(const json_t *json)
{
    static const char *const settings[] = { "speed_bps", "mtu", "vlan", "dscp", "cnp_dscp" };
    struct roce_device device = {
        .name = safe_text(json_object_get(json, "device")),
        .pci = safe_text(json_object_get(json, "pci")),
        .driver = safe_text(json_object_get(json, "driver")),
        .interface = safe_text(json_object_get(json, "interface")),
        .port = (uint32_t)member_count(json, "port"),
        .gid_index = (uint32_t)member_count(json, "gid_index"),
        .up = member_flag(json, "up"),
        .roce_off = member_flag(json, "roce_off"),
        .dscp_from = safe_text(json_object_get(json, "dscp_from")),
        .cores = "",
    };
    json_t *item;
    size_t i;

    for (i = 0; i < LINK_SETTINGS; i++)
        device.settings[i] =
            (item = json_object_get(json, settings[i])) ? json_integer_value(item) : -1;
    json_array_foreach (json_object_get(json, "members"), i, item)
        text_list_add(&device.members, safe_text(item));
    json_array_foreach (json_object_get(json, "cores"), i, item)
        device.cores = text_join(device.cores, ", ", textf("%d", (int)json_integer_value(item)));
    read_network(json, &device);
    return device;
}

struct roce_device *answer_devices(const json_t *answer)
{
    struct roce_device *devices = NULL;
    json_t *device;
    size_t i;

    json_array_foreach (json_object_get(answer, "devices"), i, device)
        APPEND(devices, read_device(device));
    return devices;
}

/* Whether any stage of any host counted one. */
static bool counted(const json_t *trial, const char *counter)
{
    json_t *host, *stage;
    size_t h, s;

    json_array_foreach (json_object_get(trial, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "stages"), s, stage)
            if (member_count(json_object_get(stage, "counters"), counter))
                return true;
    return false;
}

struct probe_result answer_probe(const json_t *trial, const json_t *result, const struct path *path,
                                 bool emulated)
{
    const char *key = textf("gate.%s.both_ways", role_name(path->role));
    bool heard = counted(trial, "rx_frames");

    return (struct probe_result){
        .both_ways =
            member_flag(json_object_get(json_object_get(result, "measured"), key), "value"),
        .sent = counted(trial, path->sender.port ? "tx_frames" : "verbs_posts"),
        .arrived = path->receiver.port ? heard : counted(trial, "memory_good_bytes"),
        .would_know = path->receiver.port || (path->sender.port && !emulated),
        .sender_heard = path->role == ROLE_NP && heard,
    };
}
