/* Bad input: each message gives the place, the cause and the remedy. */
#include "tests/unit/config_support.h"

struct bad {
    const char *input, *expected;
};

static void bad_syntax_is_placed(void **state)
{
    static const struct bad cases[] = {
        { MINIMAL "/* seed = 2;\nmtu = 256;\n", ":3: this comment is never closed" },
        { MINIMAL "/* a\nseed = 2;\n/* b */\n", ":3: this comment is never closed" },
        { MINIMAL "question = \"a;\nname = \"b\";\n", ":3: this quote is never closed" },
        { MINIMAL "question = \"a\\\";", ":3: this quote is never closed" },
        { HEAD "flows = (\n{ qps = 1; }\n", ":2: this ( is never closed" },
        { HEAD "flows = (\n{ qps = 1; );", ":3: syntax error at `)`; close the { of line 3" },
        { HEAD "flows = ({}\n{});", ":3: syntax error at `{});`; a list takes" },
        { MINIMAL "};", ":3: syntax error at `};`; nothing is open" },
        { MINIMAL "seed = ;", ":3: syntax error: `seed` has no value" },
        { MINIMAL "seed\n\n", ":3: syntax error: `seed` has no value" },
        { MINIMAL "seed =\nmtu = 256;", ":3: syntax error: `seed` has no value" },
        { MINIMAL "seed = 1,000;", ":3: syntax error at `000;`; write numbers" },
        { MINIMAL "\"seed\": 1", "no quotes around the key" },
        { MINIMAL "measures = [a,,b];", ":3: syntax error" },
        { MINIMAL "@include \"/\"", ":3: @include is not supported; to start from another file" },
        { MINIMAL "question = \"a\\x00b\";", "cannot hold a NUL" },
        { MINIMAL "\nrole = \"rp\";", ":4: duplicate setting name in `role = \"rp\";`" },
        { "a = (((((((((((((((((", ":1: nesting is deeper than 16" },
        { "a = (((((((((((((((())))))))))))))))", ":1: unknown key a" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        REFUSED(cases[i].expected, .scenario.text = cases[i].input);
}

static void bad_scenarios_are_placed(void **state)
{
    static const struct bad cases[] = {
        { "", ":1: this scenario has no role; add it: np, rp, cp or e2e" },
        { HEAD, "has no flows" },
        { HEAD "flows = ();", ":2: this scenario has no flows" },
        { HEAD "flows = 4;", ":2: flows takes groups" },
        { MINIMAL "sede = 1;", ":3: unknown key sede in a scenario; did you mean seed?" },
        { MINIMAL "qps = 1;", "did you mean flows.qps?" },
        { MINIMAL "zzzzzz = 1;", "docs/reference/configuration.md" },
        { HEAD "flows = ({\nQPs = 2; });",
          ":3: unknown key QPs in a group of flows; did you mean qps?" },
        { MINIMAL "model.noise = 1;",
          ":3: unknown key model.noise in a scenario; it belongs in a testbed" },
        { MINIMAL "seed = [1, 2];", ":3: seed is a list; it must be a whole number" },
        { MINIMAL "seed = { a = 1; };", ":3: seed is a group" },
        { MINIMAL "seed = true;", ":3: seed is \"true\"; it must be a whole number" },
        { MINIMAL "mtu = 1500;",
          ":3: mtu is \"1500\"; it must be 256, 512, 1024, 2048 or 4096, auto, or max" },
        { MINIMAL "question = \"\\xff\";", "must be UTF-8" },
        { MINIMAL "question = \"\\x1b[2J\";", "no control character" },
        { HEAD "flows = ({ qps = 65536; },\n{ qps = 1; });", ":3: this makes 65537 QPs" },
        { HEAD "flows = ({ name = \"a\"; },\n{ name = \"a\"; });",
          ":3: two groups of flows are named a" },
        { HEAD "flows = { start = 5; stop = 5; };", "put its stop after its start" },
        { HEAD "flows = { start = 1ms; };", "duration ends before any flow starts" },
        { MINIMAL "phases = { rate = 0; };", ":3: this phase has no at" },
        { MINIMAL "phases = ({ at = 2; },\n{ at = 1; });", ":4: this phase starts before" },
        { MINIMAL "phases = { at = 1; flows = \"b\"; };", ":3: no group of flows is named b" },
        { MINIMAL "sequence = { flow = 1; };",
          ":3: flow is 1, but the group's QPs count from 0 to 0" },
        { MINIMAL "rules = { action = drop; flow = 1; };", ":3: flow is 1" },
        { MINIMAL "rules = { action = delay; };", ":3: the delay action needs a delay" },
        { MINIMAL "rules = { action = drop; period = 1us; };", "only a cnp rule takes period" },
        { MINIMAL "rules = { action = mark; at = 1us; };", "only a cnp rule takes at" },
        { MINIMAL "rules = { action = cnp; at = 1; period = 1; };", "not both" },
        { MINIMAL "rules = { action = cnp; at = [2, 1]; };", "put them in order" },
        { MINIMAL "rules = { action = cnp; at = [\n1,\nx,\n3\n]; };", ":5: at is \"x\"" },
        { MINIMAL "rules = { action = drop; from = 2; until = 1; };", "would never apply" },
        { MINIMAL "rules = { action = drop; psns = 2; };", "add psn" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        REFUSED(cases[i].expected, .scenario.text = cases[i].input);
}

#define HOST(body) "kind = null;\nhosts = { name = h; " body " };"
#define PORT(body) HOST("ports = { name = p; roles = np; " body " };")

static void bad_testbeds_are_placed(void **state)
{
    static const struct bad cases[] = {
        { "kind = null;", "has no hosts" },
        { MINIMAL, ":1: unknown key role in a testbed; it belongs in a scenario" },
        { ON_MODEL "model = { np = {\ncnp_intervall = 1; }; };",
          ":3: unknown key model.np.cnp_intervall in a testbed; did you mean "
          "model.np.cnp_interval?" },
        { ON_MODEL "modle = { noise = 1; };", "did you mean model?" },
        { ON_MODEL "link = 5;", ":2: link is a group; set a key in it, such as link.rate" },
        { ON_MODEL "link.mtu = 256;\nlink = { mtu = 512; };",
          ":3: duplicate key link.mtu; keep this or the one on line 2" },
        { ON_MODEL "lab.rate = 1Mbps;", ":2: lab.rate needs a testbed of kind lab" },
        { "base = lab;\nmodel.noise = 1;", ":2: model.noise needs a testbed of kind model" },
        { ON_MODEL "kind = hardware;", ":2: a hardware testbed must state limits.rate" },
        { ON_MODEL "kind = null;", "device model needs a testbed of kind model" },
        { "base = null; kind = model;", "has no real device" },
        { "base = lab; kind = null;", "this launcher needs a testbed of kind lab" },
        { "base = 5; ", "base 5: no such file" },
        { "base = [];", "base must name one file" },
        { HOST(""), ":2: host h has nothing to run" },
        { PORT("device = null;"), ":2: p has no address" },
        { PORT("device = null; address = \"fd00::1\";"), "must be an IPv4 address" },
        { PORT("device = null; address = 255.255.255.255; addresses = 2;"), "run past the last" },
        { PORT("device = net_af_packet0;"), "use pcap:INTERFACE" },
        { PORT("device = \"pcap:af_xdp0\";"), ":2: p has no address" },
        { PORT("device = \"pcap:a,tx_pcap=b\";"), "it must be model, null or pcap:INTERFACE" },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        REFUSED(cases[i].expected, .testbed.text = cases[i].input);
}

static void bad_sets_are_named(void **state)
{
    static const struct bad cases[] = {
        { "seed", "--set seed: write KEY=VALUE" },
        { "=1", "write KEY=VALUE" },
        { "seed=", "seed is \"\"" },
        { "seed=-1", "from 0 to 18446744073709551615" },
        { "seed=18446744073709551616", "from 0 to 18446744073709551615" },
        { "seed=1.5", "a whole number" },
        { "seed=1e99999", "a whole number" },
        { "seed=nan", "a whole number" },
        { "seed=\xff", "--set seed=?: seed is \"?\"" },
        { "duration=10", "a bare number means nanoseconds, and it must be a time from 1us to 24h" },
        { "duration=0.5", "a bare number means nanoseconds" },
        { "duration=25h", "a time from 1us to 24h" },
        { "duration=4Gbps", "write it in ns, us, ms, s, min or h" },
        { "duration=1,5ms", "it must be a time" },
        { "duration=1ms 2", "it must be a time" },
        { "durration=1ms", "did you mean duration?" },
        { "np.cnp_interval=1us", "model.np.cnp_interval or declared.np.cnp_interval?" },
        { "link.rate=100", "a bare number means bit/s" },
        { "link.rate=10GB/s", "write it in bps" },
        { "link.ip=5", "4 or 6" },
        { "flows.rate=0.5", "a bare number means bit/s" },
        { "flows.rate=-5%", "a share must be" },
        { "flows.message=1Mb", "write it in B" },
        { "flows.message=1.5", "a size" },
        { "flows.qps=65537", "from 1 to 65536" },
        { "flows.qsp=2", "did you mean qps?" },
        { "flows.1.qps=2", "flows has 1 entries" },
        { "flows.b.qps=2", "give an entry's name" },
        { "rules.every=2", "rules has 0 entries" },
        { "flows=({qps=2}", "never closed" },
        { "flows=(); seed=2", "a --set of its own" },
        { "measures=cnpp", "unknown measure cnpp; did you mean cnp?" },
        { "measures=wobble", "choose from cnp, rate" },
        { "tolerance=25", "a ratio from 0 to 1" },
        { "tester.lanes=9", "from 1 to 8" },
        { "tester.ring_records=1000", "a power of two" },
        { "hosts.name=../x", "a name of letters" },
        { "hosts.name=-x", "start with a letter" },
        { "hosts.cores=1,1", "lists 1 twice" },
        { "hosts.ports.p1.name=p0", "are named p0" },
        { "hosts.ports.p0.addresses=257", "p1 shares an address with p0" },
        { "model.cp.kmax=1KB", "--set model.cp.kmax=1KB: model.cp.kmin (150KB) must be below" },
        { "model.rp.controller=other", "the model has no other controller" },
        { "model.tap.nics=sender0", "add model.tap.folder" },
        { "declared.cp.kmin=2MB", "must be below declared.cp.kmax" },
        { "model.switch.weights=1,1,1,1,1,1,1,1,1", "keep to 8" },
        { "model.fault.value=1", "add model.fault.key" },
        { "model.fault.key=np.cnp_interval", "add model.fault.value" },
        { "model.fault.key=cnp_interval", "did you mean np.cnp_interval?" },
        { "model.fault={key=np.cnp_interval; value=2Gbps}", "for np.cnp_interval, write it in ns" },
        { "model.fault={key=cp.kmin; value=2MB}", "must leave cp.kmin below" },
        { "model.fault={key=cp.pmax; value=1; when=\"qps > 4\"}", "such as \"qps >= 48\"" },
        { "model.fault={key=cp.pmax; value=1; device=sender9}", "no NIC is named sender9" },
    };
    static const char *const measures[] = { "cnp", "rate", NULL };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        REFUSED(cases[i].expected, .scenario.text = MINIMAL, .testbed.file = "model",
                .known_measures = measures, SETS(cases[i].input));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_syntax_is_placed),
        cmocka_unit_test(bad_scenarios_are_placed),
        cmocka_unit_test(bad_testbeds_are_placed),
        cmocka_unit_test(bad_sets_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
