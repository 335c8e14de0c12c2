#include "primary/orchestrator/inspect/routes.h"

#include <errno.h>
#include <stdlib.h>

#include "common/util/base.h"
#include "common/util/member.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/program.h"

static int ask_ip(const char *const *argv, json_t *rows, struct error *err)
{
    char *output;
    int rc = program_output(argv, &output, err);

    if (rc)
        return rc;
    json_t *table = *output ? json_loads(output, 0, NULL) : json_array();

    if (json_array_extend(rows, table))
        rc = error_set(err, -EPROTO, "%s prints no JSON; install iproute2 4.17 or later", argv[0]);
    json_decref(table);
    free(output);
    return rc;
}

int routes_read(json_t **tables, struct error *err)
{
    char ip[PATH_MAX];

    if (!path_search("ip", ip))
        strcpy(ip, "/sbin/ip"); /* an ordinary user's PATH may lack that folder */
    const struct {
        const char *table, *argv[8];
    } questions[] = {
        { "addresses", { ip, "-j", "address", "show" } },
        { "neighbours", { ip, "-j", "neighbour", "show" } },
        { "routes", { ip, "-j", "-4", "route", "show", "table", "all" } },
        { "routes", { ip, "-j", "-6", "route", "show", "table", "all" } },
    };
    int rc = 0;

    *tables = json_pack("{s[] s[] s[]}", "addresses", "neighbours", "routes");
    for (size_t i = 0; !rc && i < ARRAY_SIZE(questions); i++)
        rc = ask_ip(questions[i].argv, json_object_get(*tables, questions[i].table), err);
    return rc;
}

static void add_gateway(json_t *gateways, const json_t *route, const json_t *hop,
                        const char *interface)
{
    if (member_is(hop, "dev", interface) && *member_text(hop, "gateway"))
        json_array_append_new(gateways, json_pack("{ss ss}", "to", member_text(route, "dst"), "via",
                                                  member_text(hop, "gateway")));
}

json_t *routes_of(const json_t *tables, const char *interface)
{
    json_t *prefixes = json_object(), *neighbours = json_object(), *gateways = json_array();
    json_t *row, *part;
    size_t i, j;

    json_array_foreach (json_object_get(tables, "addresses"), i, row)
        json_array_foreach (json_object_get(row, "addr_info"), j, part)
            if (member_is(row, "ifname", interface))
                json_object_set(prefixes, member_text(part, "local"),
                                json_object_get(part, "prefixlen"));
    json_array_foreach (json_object_get(tables, "neighbours"), i, row)
        if (member_is(row, "dev", interface))
            json_object_set(neighbours, member_text(row, "dst"), json_object_get(row, "lladdr"));
    json_array_foreach (json_object_get(tables, "routes"), i, row) {
        add_gateway(gateways, row, row, interface);
        json_array_foreach (json_object_get(row, "nexthops"), j, part)
            add_gateway(gateways, row, part, interface);
    }
    return json_pack("{so so so}", "prefixes", prefixes, "neighbours", neighbours, "gateways",
                     gateways);
}
