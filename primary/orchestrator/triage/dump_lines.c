/* The lines that ethtool, rdma, a grep of sysfs, node_exporter and a few more tools print. */
#include <jansson.h>

#include "common/util/list.h"
#include "common/util/member.h"
#include "common/util/text.h"
#include "primary/orchestrator/triage/dump.h"
#include "primary/orchestrator/triage/metrics.h"

#define BLANKS " \t"
#define NAME_BYTES 64
#define UNAME "node_uname_info{"

static const char *keep(struct dump *dump, const char *text, size_t length)
{
    return g_string_chunk_insert_len(dump->texts, text, (gssize)length);
}

/* The first port goes by its device's name alone. */
static const char *port_name(struct dump *dump, const char *device, size_t length, long port)
{
    return port > 1 ? textf("%.*s/%ld", (int)length, device, port) : keep(dump, device, length);
}

static void add(struct dump *dump, struct host_context *context, const char *name,
                const char *value)
{
    const struct counter *counter = counter_named(name);
    bool of_link = context->link && counter && counter->traits & COUNTER_OF_RDMA;

    if (context->shown && (text_is(name, "Speed") || text_is(name, "Link detected")))
        dump_add(dump,
                 (struct row){ context, context->shown, name, value, .format = FORMAT_SETTINGS });
    else if (!of_link || *context->link)
        dump_add(dump,
                 (struct row){ context, of_link ? context->link : context->device, name, value,
                               of_link, .format = of_link ? FORMAT_RDMA : FORMAT_ROWS });
}

/* "NAME: VALUE", with "=", a comma or only blanks in place of the colon for a counter. */
bool line_is_row(struct dump *dump, struct host_context *context, char *line)
{
    size_t length = strcspn(line, ":=,;\t");
    char *blank = line[length] ? NULL : strrchr(line, ' '), name[NAME_BYTES];

    length = blank ? (size_t)(blank - line) : length;
    if (!line[length] || length >= sizeof(name))
        return false;
    char *value = line + length + 1 + strspn(line + length + 1, BLANKS);
    bool is_number = g_ascii_isdigit(*value) && !value[strspn(value, G_CSET_DIGITS)];
    bool colon = line[length] == ':';

    memcpy(name, line, length);
    name[length] = '\0';
    g_strchomp(name);

    const struct counter *counter = counter_named(name);

    if (counter || (colon && setting_is_known(name))) {
        add(dump, context, counter ? counter->name : keep(dump, name, length), value);
        return true;
    }
    /* Most rows are of counters that mean nothing here. */
    if (*name == '[')
        return colon && g_ascii_isdigit(name[1]) && !name[1 + strspn(name + 1, G_CSET_DIGITS "]")];
    return !strpbrk(name, "/ {") &&
           (colon ? is_number
                  : blank && g_ascii_isdigit(*value) && (context->link || strchr(name, '_')));
}

/* From its last part, or from as many as make a name, such as "bonding/mode". */
static const char *known_end(const char *path)
{
    const char *known = NULL, *at = path + strlen(path);

    for (int parts = 0; parts < 3 && at > path; parts++) {
        for (at -= parts > 0; at > path && at[-1] != '/';)
            at--;
        known = name_is_known(at) ? at : known;
    }
    /* These have files of the same names, with other meanings. */
    return known && !strstr(path, "/power/") && !strstr(path, "bonding_slave/") ? known : NULL;
}

bool sysfs_is_known(const char *path)
{
    return known_end(path);
}

const char *sysfs_device(struct dump *dump, const char *path, bool *rdma)
{
    const char *ports = strstr(path, "/ports/"), *end = ports, *start;
    const char *infiniband = strstr(path, "infiniband/"), *net = g_strrstr(path, "net/");

    *rdma = ports || infiniband;
    if (!ports && (infiniband || net)) {
        start = strchr(infiniband ? infiniband : net, '/') + 1;
        start += g_str_has_prefix(start, "bonding/") ? strlen("bonding/") : 0;
        end = start + strcspn(start, "/ ");
    } else if (!ports) {
        start = path + (g_str_has_prefix(path, "./") ? 2 : 0);
        end = start + strcspn(start, "/");
        return *end && name_is_device(start = keep(dump, start, (size_t)(end - start))) ? start
                                                                                        : NULL;
    }
    for (start = end; start > path && !strchr("/ ", start[-1]);)
        start--;
    if (start == end || *start == '.' || strcspn(start, "*${[") < (size_t)(end - start))
        return NULL;
    return port_name(dump, start, (size_t)(end - start),
                     ports ? strtol(ports + strlen("/ports/"), NULL, 10) : 1);
}

static void add_file(struct dump *dump, struct host_context *context, const char *path,
                     const char *value)
{
    const char *name = known_end(path), *ndevs = strstr(path, "/gid_attrs/ndevs/");
    struct row row = { context, .name = name ? name : "netdev", value, .format = FORMAT_SYSFS };

    if (name || ndevs) {
        row.device = sysfs_device(dump, path, &row.rdma);
        row.device = row.device ? row.device : context->device;
        dump_add(dump, row);
    }
}

/* "PATH:VALUE", where the path may have colons too; or the value of a file that was just named. */
bool line_is_sysfs(struct dump *dump, struct host_context *context, char *line)
{
    const char *file = g_steal_pointer(&context->file);
    size_t word = strcspn(line, BLANKS);

    if (file && !strpbrk(line, "$#@") && !g_str_has_prefix(line, "cat: ") && *line != '/') {
        add_file(dump, context, file, line);
        return true;
    }
    char *slash = memrchr(line, '/', word);
    char *colon = slash ? slash + strcspn(slash, ":= \t") : NULL;

    if (!colon || !*colon || memchr(line, '@', word) || (*colon != ':' && *line != '/'))
        return false;
    char separator = *colon;

    *colon = '\0';
    if (!known_end(line) && !strstr(line, "/sys/") && !strstr(line, "ports/")) {
        *colon = separator;
        return false;
    }
    add_file(dump, context, line, colon + 1 + strspn(colon + 1, ":= \t"));
    return true;
}

/* "link mlx5_0/1 NAME VALUE NAME VALUE ...". Some of irdma's names have spaces. */
bool line_is_rdma(struct dump *dump, struct host_context *context, char *line)
{
    if (!g_str_has_prefix(line, "link ") || line[5 + strcspn(line + 5, "/ ")] != '/')
        return false;
    char *slash = strchr(line, '/'), *rest, *name = NULL;
    long port = strtol(slash + 1, &rest, 10);

    /* The counters of some QPs are not the port's. */
    context->link =
        strstr(rest, " cntn ") ? "" : port_name(dump, line + 5, (size_t)(slash - line - 5), port);
    for (char *word, *end = NULL; *context->link && (word = strtok_r(NULL, BLANKS, &rest));) {
        if (name && (g_ascii_isdigit(*word) || setting_is_known(name) ||
                     text_is(name, "physical_state") || text_is(name, "subnet_prefix"))) {
            dump_add(dump, (struct row){ context, context->link, name, word, true,
                                         .format = FORMAT_RDMA });
            name = NULL;
        } else if (name) {
            *end = ' ';
        } else {
            name = word;
        }
        end = word + strlen(word);
    }
    return true;
}

static void add_json(struct dump *dump, struct row row, json_t *json)
{
    const char *device = member_text_or_null(json, "ifname"), *name;
    const json_t *port = json_object_get(json, "port");
    json_t *value;
    size_t i;

    if (json_object_get(json, "cntn"))
        return;
    if (device) {
        row.rdma = port || name_is_rdma(device);
        row.device = port_name(dump, device, strlen(device), (long)json_number_value(port));
    }
    json_array_foreach (json, i, value)
        add_json(dump, row, value);
    json_object_foreach (json, name, value) {
        char number[G_ASCII_DTOSTR_BUF_SIZE];
        const char *text = json_string_value(value);

        if (!json_is_number(value) && !text) {
            add_json(dump, row, value);
        } else if (name_is_known(name)) {
            text = text ? text : g_ascii_dtostr(number, sizeof(number), json_number_value(value));
            row.name = keep(dump, name, strlen(name));
            row.value = keep(dump, text, strlen(text));
            dump_add(dump, row);
        }
    }
}

/* `rdma -j`, `ethtool --json` or `ip -j`, on one line or many. */
bool line_is_json(struct dump *dump, struct host_context *context, char *line)
{
    const char *next = line + 1 + strspn(line + 1, BLANKS);
    json_error_t problem;
    bool quoted = false;

    if (!context->depth && !((*line == '[' || *line == '{') && strchr("{\"", *next)))
        return false;
    if (!context->json)
        context->json = g_string_new(NULL);
    g_string_append(context->json, line);
    for (const char *at = line; *at; at += 1 + (*at == '\\' && at[1])) {
        quoted ^= *at == '"';
        context->depth += quoted ? 0 : (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    }
    if (context->depth > 0)
        return true;
    /* A count may be past what a signed integer holds. */
    json_auto_t *json =
        json_loads(context->json->str, JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK, &problem);

    if (!json)
        dump_problem(dump, dump->line, textf("its JSON is damaged: %s", problem.text));
    add_json(dump, (struct row){ context, context->device, .format = FORMAT_JSON }, json);
    g_string_truncate(context->json, 0);
    context->depth = 0;
    return true;
}

/* An exporter names its host after the metrics of its NICs. */
static const char *host_of_scrape(struct dump *dump)
{
    if (dump->uname && dump->uname < dump->rest) {
        const char *next = strstr(dump->rest, UNAME),
                   *name = next ? strstr(next, "nodename=\"") : NULL;

        dump->uname = next;
        if (name && (name += strlen("nodename=\"")))
            dump->nodename = keep(dump, name, strcspn(name, "\"\n"));
    }
    return dump->nodename              ? dump->nodename
           : dump->names.host_of_named ? dump->names.host_of_named
                                       : "";
}

bool line_is_metric(struct dump *dump, struct host_context *context, char *line)
{
    char *brace = line + strcspn(line, "{ :/");
    struct sample_origin origin = dump->origin;
    struct metric_series series;
    const char *value;

    if (*brace != '{' || !g_ascii_isalpha(*line))
        return g_str_has_prefix(line, "# HELP ") || g_str_has_prefix(line, "# TYPE ");
    *brace = '\0';
    const struct counter *counter = metric_counter(line);

    if (!counter && !metric_is_setting(line))
        return true;
    *brace = '{';
    origin.format = FORMAT_METRICS;
    if (!series_parse(line, &series, &value, &origin.time_s)) {
        dump_problem(dump, dump->line, textf("the labels of %s are cut off or malformed", line));
        return true;
    }
    bool prefixed = context != dump->context;
    const char *host = prefixed ? context->host : host_of_scrape(dump);
    struct nic *nic =
        series_nic(dump->census, &series, context->host && !dump->nodename ? context->host : host);

    if (nic && counter && origin.time_s > 0)
        g_array_append_vals(dump->rows,
                            &(struct row){ context, "", counter->name, value,
                                           .format = FORMAT_METRICS, .time_s = origin.time_s,
                                           .line = dump->line, .nic = nic,
                                           .stamped = origin.time_s != dump->origin.time_s },
                            1);
    else if (nic)
        dump_note(dump, series_take(dump->census, nic, &series, value, &origin), line, value,
                  dump->line);
    return true;
}

bool name_is_of_lspci(const char *name)
{
    return text_is(name, "LnkSta") || text_is(name, "LnkCap");
}

static void add_link_of_lspci(struct dump *dump, struct host_context *context, const char *line)
{
    const char *speed = strstr(line, "Speed "), *width = strstr(line, "Width x");
    bool now = g_str_has_prefix(line, "LnkSta");

    if (!speed || !width)
        return;
    dump_add(dump,
             (struct row){ context, context->device, now ? "current_link_speed" : "max_link_speed",
                           speed + strlen("Speed "), .format = FORMAT_LSPCI });
    dump_add(dump,
             (struct row){ context, context->device, now ? "current_link_width" : "max_link_width",
                           width + strlen("Width x"), .format = FORMAT_LSPCI });
    if (!now)
        return;
    context->several_cards |= context->pcie && !text_is(context->pcie, line) &&
                              text_is(context->pcie_device, context->device);
    context->pcie = line;
    context->pcie_device = context->device;
}

static void add_pfc_of_mlnx_qos(struct dump *dump, struct host_context *context, const char *flags)
{
    const char *list = NULL;
    unsigned priority = 0;

    for (; *(flags += strspn(flags, BLANKS)) == '0' || *flags == '1'; flags++, priority++)
        if (*flags == '1')
            list = text_join(list, ",", textf("%u", priority));
    if (priority == PAUSE_PRIORITIES && !*flags)
        add(dump, context, "PFC priorities", list ? list : "none");
}

/* /proc/net/bonding, ethtool, ibdev2netdev, lspci and mlnx_qos. */
bool line_is_of_tool(struct dump *dump, struct host_context *context, char *line)
{
    char *arrow = strstr(line, " ==> "), *port = arrow ? strstr(line, " port ") : NULL;

    if (g_str_has_prefix(line, "Bonding Mode: ")) {
        const char *name = context->device ? context->device : dump->names.device;

        context->device = context->bond = name && strstr(name, "bond") ? name : "bond";
        context->shown = NULL;
        add(dump, context, "bonding/mode", strchr(line, ':') + 2);
    } else if (context->bond && g_str_has_prefix(line, "Slave Interface: ")) {
        context->device = strchr(line, ':') + 2;
        add(dump, context, "master", context->bond);
    } else if (g_str_has_prefix(line, "Settings for ")) {
        const char *name = line + strlen("Settings for ");

        context->shown = keep(dump, name, strcspn(name, ":"));
    } else if (port && port < arrow) {
        dump_add(dump, (struct row){ context,
                                     port_name(dump, line, (size_t)(port - line),
                                               strtol(port + strlen(" port "), NULL, 10)),
                                     "netdev", keep(dump, arrow + 5, strcspn(arrow + 5, " ")),
                                     .rdma = true });
    } else if (g_str_has_prefix(line, "LnkSta:") || g_str_has_prefix(line, "LnkCap:")) {
        add_link_of_lspci(dump, context, line);
    } else if (g_str_has_prefix(line, "enabled ")) {
        add_pfc_of_mlnx_qos(dump, context, line + strlen("enabled "));
    } else {
        return false;
    }
    return true;
}
