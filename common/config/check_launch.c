/* What a testbed must say of hosts that run stock perftest, or that ssh or srun reaches. */
#include "common/config/check.h"
#include "common/util/text.h"

/* Whether each port that can face a NIC sends through a router. */
static bool has_gateways(const struct testbed *testbed)
{
    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count; h++)
        for (size_t i = 0; i < h->port_count; i++)
            if (h->ports[i].roles & (PORT_NP | PORT_RP) &&
                !roce_mac_is_set(&h->ports[i].gateway_mac))
                return false;
    return true;
}

static void check_perftest_host(const struct settings *entry, const struct testbed *testbed,
                                const struct host_conf *host)
{
    if (testbed->kind != TESTBED_HARDWARE && testbed->kind != TESTBED_LAB)
        refuse_key(entry, "launcher", "perftest needs a testbed of kind hardware or lab");
    else if (host->port_count || !testbed_tester(testbed))
        refuse_key(entry, "launcher",
                   "a host that runs perftest has only nics; give another host the ports");
    else if (!roce_ip_is_set(&testbed->perftest.address))
        refuse_key(entry, "launcher",
                   "perftest needs perftest.address: an IPv4 address that the kernel of host %s "
                   "has, and that this host can reach",
                   testbed_tester(testbed)->name);
    for (size_t i = 0; i < host->nic_count; i++) {
        const struct nic_conf *nic = &host->nics[i];

        if (!roce_mac_is_set(&nic->mac) && !has_gateways(testbed))
            refuse_key(entry_at(entry, "nics", i), "name",
                       "perftest does not tell the MAC of %s; give the NIC a mac, or the tester's "
                       "port a gateway_mac",
                       nic->name);
        if (!roce_ip_is_set(nic_control_address(nic)))
            refuse_key(entry_at(entry, "nics", i), "name",
                       "perftest's TCP exchange needs an IPv4 address of the host of %s; add "
                       "control_address",
                       nic->name);
    }
}

/* ssh may put the name into a ProxyCommand, and srun reads lists, ranges and files from it. */
static void check_login(const struct settings *entry, const struct host_conf *host)
{
    bool ssh = host->launcher == LAUNCHER_SSH;
    const char *login = host->login;

    if (*login && !host_is_away(host))
        refuse_key(entry, "login",
                   "host %s has a login, but would run on this machine; add launcher = \"ssh\"; or "
                   "\"slurm\"",
                   host->name);
    if (login[strspn(login, ssh ? LOGIN_CHARACTERS : NAME_CHARACTERS)] || *login == '-' ||
        strstr(login, "@-") || strstr(login, "/-"))
        refuse_key(
            entry, "login", "login is \"%.80s\"; it must be %s", login,
            ssh ? "[USER@]HOST or ssh://[USER@]HOST[:PORT], and no name in it may start with '-'"
                : "the name of one Slurm node");
}

/* These keep a text from being taken for anything else on a command line. */
static void check_launch_keys(const struct settings *settings, const struct launch_conf *launch)
{
    for (size_t i = 0; i < launch->ssh_option_count; i++)
        if (!g_ascii_isalpha(launch->ssh_options[i][0]))
            refuse_key(settings, "launch.ssh_options",
                       "launch.ssh_options has \"%.80s\"; write each as in ssh_config, such as "
                       "\"Port=2222\"",
                       launch->ssh_options[i]);
    for (size_t i = 0; i < launch->srun_option_count; i++)
        if (launch->srun_options[i][0] != '-' || !strcmp(launch->srun_options[i], "--"))
            refuse_key(settings, "launch.srun_options",
                       "launch.srun_options has \"%.80s\"; write each as one word, such as "
                       "\"--partition=debug\"",
                       launch->srun_options[i]);
    /* No quoting carries a newline through every login shell. Text holds no other control. */
    if (strpbrk(launch->dir, "\t\n"))
        refuse_key(settings, "launch.dir", "launch.dir holds a control character; remove it");
    if (launch->program[0] && launch->program[0] != '/')
        refuse_key(
            settings, "launch.program",
            "launch.program is \"%.80s\"; give a full path, such as /opt/anytest/bin/anytest",
            launch->program);
    if (strpbrk(launch->program, "\t\n"))
        refuse_key(settings, "launch.program",
                   "launch.program holds a control character; remove it");
}

void check_launch(const struct settings *settings, const struct testbed *testbed)
{
    const struct roce_ip *ours = &testbed->perftest.address;

    /* 0.0.0.0 would listen everywhere, and from 224 on an address is a group's. */
    if (roce_ip_is_set(ours) && (!ours->bytes[12] || ours->bytes[12] >= 224))
        refuse_key(settings, "perftest.address",
                   "perftest.address must be one address of the tester's host");
    for (size_t i = 0; i < testbed->host_count; i++) {
        if (testbed->hosts[i].launcher == LAUNCHER_PERFTEST)
            check_perftest_host(entry_at(settings, "hosts", i), testbed, &testbed->hosts[i]);
        check_login(entry_at(settings, "hosts", i), &testbed->hosts[i]);
    }
    check_launch_keys(settings, &testbed->launch);
}
