#include "analyzer/measures/nics/configured.h"

#include <math.h>

#include "analyzer/base/text.h"
#include "common/util/base.h"

#define EXACT 0.01
#define DERIVED 0.05
#define ALPHA_ONE 1024.0

/* A setting of 0 means "off" or "the firmware's choice", and so configures no figure. */
static const struct {
    const char *key, *setting, *unit;
    double scale, slack;
} plain[] = {
    { "np.cnp_interval", "min_time_between_cnps", "ns", 1e3, EXACT },
    { "rp.decrease_period", "rate_reduce_monitor_period", "ns", 1e3, EXACT },
    { "rp.increase_period", "rpg_time_reset", "ns", 1e3, EXACT },
    { "rp.byte_reset", "rpg_byte_reset", "bytes", 64, DERIVED },
    { "rp.ai_rate", "rpg_ai_rate", "bit/s", 1e6, EXACT },
    { "rp.hai_rate", "rpg_hai_rate", "bit/s", 1e6, EXACT },
    { "rp.min_rate", "rpg_min_rate", "bit/s", 1e6, EXACT },
};

/* NAN where it is absent. */
static double setting(const json_t *settings, const char *name)
{
    return json_is_number(json_object_get(settings, name)) ? member_number(settings, name) : NAN;
}

/* A cut keeps 1 - alpha / 2^gd, down to a floor; unless the first CNP sets a rate of its own. */
static double first_cut(const json_t *settings)
{
    double kept = 1 - setting(settings, "initial_alpha_value") / exp2(setting(settings, "rpg_gd"));
    double least = setting(settings, "rpg_min_dec_fac") / 100;

    if (isnan(kept + least) || setting(settings, "rate_to_set_on_first_cnp") > 0)
        return NAN;
    return fmax(kept, least);
}

/* Every dce_tcp_rtt, alpha keeps dce_tcp_g / 1024 of itself. */
static double alpha_half_life_ns(const json_t *settings)
{
    return round(1e3 * setting(settings, "dce_tcp_rtt") /
                 -log2(setting(settings, "dce_tcp_g") / ALPHA_ONE));
}

static void add(json_t *governed, const char *key, double value, const char *unit, const char *name,
                double slack)
{
    if (isfinite(value) && value > 0)
        json_object_set_new(governed, key,
                            json_pack("{so ss ss sf}", "configured", number_json(value), "unit",
                                      unit, "setting", name, "slack", slack));
}

json_t *configured_parameters(const json_t *settings)
{
    json_t *governed = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
        add(governed, plain[i].key, setting(settings, plain[i].setting) * plain[i].scale,
            plain[i].unit, plain[i].setting, plain[i].slack);
    add(governed, "rp.first_cut", first_cut(settings), "",
        "initial_alpha_value, rpg_gd, rpg_min_dec_fac", DERIVED);
    add(governed, "rp.alpha_half_life", alpha_half_life_ns(settings), "ns",
        "dce_tcp_g, dce_tcp_rtt", DERIVED);
    return governed;
}
