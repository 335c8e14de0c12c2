#include "primary/monitor/telemetry.h"

#include <errno.h>

#include <rte_telemetry.h>
#include <rte_version.h>

#include "common/util/member.h"
#include "primary/monitor/monitor.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

static void add_members(struct rte_tel_data *data, json_t *object)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (json_is_string(value))
            rte_tel_data_add_dict_string(data, key, json_string_value(value));
        else if (json_is_integer(value))
            rte_tel_data_add_dict_uint(data, key, (uint64_t)json_integer_value(value));
    }
}

/* An answer holds a few hundred values at most, so it is one row, or the rows' names. */
static int answer(const char *command, const char *wanted, struct rte_tel_data *data)
{
    json_t *stats = monitor_read_stats(), *row;
    bool listing = !wanted || !*wanted;
    int rc = listing ? rte_tel_data_start_array(data, RTE_TEL_STRING_VAL) : -ENOENT;
    size_t i;

    json_array_foreach (json_object_get(stats, strrchr(command, '/') + 1), i, row) {
        const char *name = member_text_or_null(row, "name");

        if (listing) {
            rte_tel_data_add_array_string(data, name);
        } else if (!strcmp(name, wanted)) {
            rc = rte_tel_data_start_dict(data);
            add_members(data, row);
            add_members(data, json_object_get(row, "counters"));
        }
    }
    json_decref(stats);
    return rc;
}

void telemetry_register(void)
{
    static const char *const commands[] = { "/anytest/ports", "/anytest/nics", "/anytest/peers",
                                            "/anytest/stages" };

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        rte_telemetry_register_cmd(commands[i], answer,
                                   "Lists their names, or gives the counters of one. "
                                   "Parameters: name (optional)");
}
