/* What scan and triage share: host lists, host ranges, outliers among peers, and the draft. */
#include <glib.h>
#include <glib/gstdio.h>

#include "common/fleet/handover.h"
#include "common/fleet/peers.h"
#include "common/util/hostlist.h"
#include "common/util/random.h"
#include "tests/unit/config_support.h"

#define HARDWARE "kind = hardware; limits = { rate = 1Gbps; duration = 1s; pause = 1ms; };\n"
#define RANGE(host, nic)                                                                           \
    HARDWARE "hosts = ({ launcher = ssh; " host                                                    \
             " nics = ({ name = n; device = mlx5_0; roles = sender; " nic " }); });"

static void lists_expand_and_compress(void **state)
{
    static const char *const cases[][3] = {
        { "gpu[008-010,12]", "gpu008 gpu009 gpu010 gpu12", "gpu[008-010,12]" },
        { "n[8-11] a,,b\n", "n8 n9 n10 n11 a b", "n[8-11],a,b" },
        { "r[1-2]n[01-02]", "r1n01 r1n02 r2n01 r2n02", "r1n[01-02],r2n[01-02]" },
        { "ops@n[1-2]-ib", "ops@n1-ib ops@n2-ib", "ops@n1-ib,ops@n2-ib" },
        { "n1,n01,n02,n3,n", "n1 n01 n02 n3 n", "n[1,01-02,3],n" },
    };
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        g_auto(GStrv) names = hostlist_expand(cases[i][0], 100, &err);
        g_autofree char *joined = g_strjoinv(" ", names);
        const char *list = hostlist_compress(&(GPtrArray){ (void **)names, g_strv_length(names) });

        assert_string_equal(joined, cases[i][1]);
        assert_string_equal(list, cases[i][2]);
    }
}

static void bad_lists_are_explained(void **state)
{
    static const char *const cases[][2] = {
        { "n[1-3", "no closing" },     { "n1]", "no opening" },
        { "n[3-1]", "\"3-1\" is no" }, { "n[]", "is no number" },
        { "n[1,]", "is no number" },   { "n[a-c]", "\"a-c\" is no" },
        { "n[1-]", "is no number" },   { "n[[1]]", "is no number" },
        { " , ", "names nothing" },    { "n[0-99999999999]m[0-99999999]", "more than 100" },
    };
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_null(hostlist_expand(cases[i][0], 100, &err));
        assert_says(&err, cases[i][1]);
    }
}

static void one_entry_describes_like_hosts(void **state)
{
    char text[ROCE_IP_TEXT_MAX];
    const struct testbed *testbed =
        &LOAD(.testbed.text = RANGE("name = \"gpu[01-04]\"; login = \"ops@m[5-8]\";",
                                    "address = 10.0.0.254; leaf = \"sw[1-2]\";"
                                    "address6 = \"fd00:[1-4]::1\";"))
             ->testbed;

    (void)state;
    assert_int_equal(testbed->host_count, 4);
    assert_string_equal(testbed->hosts[2].name, "gpu03");
    assert_string_equal(testbed->hosts[2].login, "ops@m7");
    assert_string_equal(testbed->hosts[1].nics->leaf, "sw1");
    assert_string_equal(testbed->hosts[2].nics->leaf, "sw2");
    assert_string_equal(roce_ip_format(&testbed->hosts[2].nics->address, text), "10.0.1.0");
    assert_string_equal(roce_ip_format(&testbed->hosts[2].nics->address6, text), "fd00:3::1");
    assert_int_equal(
        LOAD(.testbed.text = RANGE("name = \"g[1-16384]\";", "address = 10.0.0.1;"), .fleet = true)
            ->testbed.host_count,
        16384);
}

static void bad_ranges_are_refused(void **state)
{
    (void)state;
    REFUSED(":2: hosts has more than 64 hosts; only `anytest scan`",
            .testbed.text = RANGE("name = \"g[1-65]\";", "address = 10.0.0.1;"));
    REFUSED("more than 16384", .testbed.text = RANGE("name = \"g[0-16384]\";", ""), .fleet = true);
    REFUSED("n has no address", .testbed.text = RANGE("name = \"g[1-2]\";", ""));
    REFUSED("two hosts are named g2", .testbed.text = RANGE("name = \"g[1-3,2]\";", ""),
            .fleet = true);
    REFUSED("login lists 1 for 3 hosts",
            .testbed.text = RANGE("name = \"g[1-3]\"; login = a;", ""));
    REFUSED("leaf lists 2 for 3 hosts",
            .testbed.text = RANGE("name = \"g[1-3]\";", "leaf = \"a,b\";"));
    REFUSED("n shares an address with n of host g1",
            .testbed.text = RANGE("name = \"g[1-3]\";", "address = \"10.0.0.[1,2,1]\";"));
}

static void outliers_are_worse_by_factor_margin_and_scatter(void **state)
{
    struct peer_rule rates = { true, 0.75, 0.8, 0 }, counts = { false, 0.5, 10, 100 };
    struct random random = random_stream(1, 1);
    double noisy[1000];
    struct peers peers = peers_of((double[]){ 40, 100, 40, 41, 99, 40 }, 6, rates);

    (void)state;
    assert_true(peers_is_outlier(&peers, 70) && !peers_is_outlier(&peers, 85));
    peers = peers_of((double[]){ 0, 0, 0, 5e6 }, 4, counts);
    assert_true(peers_is_outlier(&peers, 101) && !peers_is_outlier(&peers, 99));
    peers = peers_of((double[]){ 1000, 1000, 1001 }, 3, counts);
    assert_true(peers_is_outlier(&peers, 10001) && !peers_is_outlier(&peers, 9999));
    for (size_t i = 0; i < ARRAY_SIZE(noisy); i++)
        noisy[i] = 50 + 50 * random_unit(&random);
    peers = peers_of(noisy, ARRAY_SIZE(noisy), rates);
    assert_true(peers_is_outlier(&peers, 20) && !peers_is_outlier(&peers, 50));
    peers = peers_of(NULL, 0, counts);
    assert_false(peers_is_outlier(&peers, 1e9));
}

static void a_draft_loads_whatever_the_names(void **state)
{
    g_autofree char *folder = g_dir_make_tmp("it's here XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, HANDOVER_FILE, NULL);
    struct handover_nic nics[] = {
        { "gpu017", "eth3", .suspect = true },
        { "gpu017", "eth4", .suspect = true, .remark = "pauses\n}; */" },
        { "-a\"; b", "$(x)", .suspect = true },
        { "gpu018", "mlx5_3", .pci = "0000:3b:00.0", .launcher = "slurm" },
        { "gpu019", "mlx5_3", .port = 2 },
    };
    struct handover handover = { "triage", .symptom = "collapse", .nics = nics, .nic_count = 5 };
    struct error err;
    const char *command = handover_write(&handover, folder, &err);
    const struct testbed *testbed = &LOAD(.testbed.file = path)->testbed;

    (void)state;
    assert_true(g_str_has_prefix(command, "anytest diagnose --testbed '"));
    assert_true(g_str_has_suffix(command, "' --symptom collapse"));
    assert_int_equal(testbed->host_count, 4);
    assert_string_equal(testbed->hosts[0].ports->device, "pci:0000:3b:00.0");
    assert_int_equal(testbed->hosts[1].nic_count, 2);
    assert_string_equal(testbed->hosts[2].name, "x-a---b");
    struct fleet_fault faults[] = { { "gpu017 eth4", .rate = 0.5 },
                                    { "gpu017", .rate = 0.5 },
                                    { "gpu018 eth3", .rate = 0.5 },
                                    { "gpu019", .rate = 1 } };

    handover.simulated = &(struct fleet_conf){ .faults = faults, .fault_count = 4 };
    assert_non_null(handover_write(&handover, folder, &err));

    const struct config *simulated = LOAD(.testbed.file = path);

    assert_string_equal(simulated->testbed.hosts->nics->name, "gpu017-eth3");
    assert_int_equal(simulated->model.exception_count, 2);
    assert_string_equal(simulated->model.exceptions[1].device, "gpu017-eth4");
    assert_int_equal(simulated->model.exceptions[0].params.np.drain_rate_bps,
                     simulated->testbed.link.rate_bps / 2);
    assert_int_equal(simulated->model.exceptions[1].params.np.drain_rate_bps,
                     simulated->testbed.link.rate_bps / 4);
    assert_int_equal(g_unlink(path) | g_rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_expand_and_compress),
        cmocka_unit_test(bad_lists_are_explained),
        cmocka_unit_test(one_entry_describes_like_hosts),
        cmocka_unit_test(bad_ranges_are_refused),
        cmocka_unit_test(outliers_are_worse_by_factor_margin_and_scatter),
        cmocka_unit_test(a_draft_loads_whatever_the_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
