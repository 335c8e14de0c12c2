/* The keys of `launch.`, and the rules that keep their text from being taken for anything else. */
#include <ctype.h>
#include <string.h>

#include "common/config/check.h"
#include "common/config/key.h"

#define NODE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* clang-format off */
#define LAUNCH(member) FIELD(struct launch_conf, member)
#define OPTIONS(member, count) LIST(struct launch_conf, member, count, LAUNCH_OPTIONS_MAX)
const struct key launch_keys[] = {
    { "ssh_config", KEY_TEXT, LAUNCH(ssh_config), "",
      .help = "A file for ssh -F, in place of your own configuration." },
    { "ssh_options", KEY_TEXT, OPTIONS(ssh_options, ssh_option_count), "",
      .help = "Each is given to ssh -o, such as Port=2222." },
    { "srun_options", KEY_TEXT, OPTIONS(srun_options, srun_option_count), "",
      .help = "Each is one word for srun, such as --partition=debug." },
    { "dir", KEY_TEXT, LAUNCH(dir), "",
      .help = "A folder on each host's own disk, for copied programs and for traces until they are "
              "collected; if empty, /var/tmp/anytest-UID." },
    { "program", KEY_TEXT, LAUNCH(program), "",
      .help = "The full path of an anytest that is installed on the hosts; if empty, the one in "
              "their PATH. It is used if it is the same build." },
    { "bundle", KEY_TEXT, LAUNCH(bundle), "",
      .help = "A bundle's folder here, to copy to the hosts in place of the running programs." },
    { "sudo", KEY_FLAG, LAUNCH(sudo), "false", .help = "Runs anytest on the hosts by sudo -n." },
    { "timeout", KEY_TIME, LAUNCH(timeout_ns), "auto", .min = 100 * NS_PER_MS,
      .max = KEY_TIME_MAX_NS, .word = "auto",
      .help = "How long reaching a host may take; auto is 30s by ssh, and 10 minutes in Slurm's "
              "queue." },
    { "silence", KEY_TIME, LAUNCH(silence_ns), "5s", .min = NS_PER_S, .max = 3600 * NS_PER_S,
      .help = "A host that is silent this long during traffic has dropped out. tester.lease stops "
              "the traffic sooner." },
    { 0 },
};
/* clang-format on */

/* ssh may put the name into a ProxyCommand, and srun reads lists, ranges and files from it. */
static int login_is_plain(const struct draft *entry, const struct host_conf *host,
                          struct error *err)
{
    bool ssh = host->launcher == LAUNCHER_SSH;
    const char *login = host->login;

    if (*login && !host_is_away(host))
        return draft_error(entry, "login", err,
                           "host %s has a login, but would run on this machine; add launcher = "
                           "\"ssh\"; or \"slurm\"",
                           host->name);
    if (login[strspn(login, ssh ? NODE_CHARACTERS "@:%/" : NODE_CHARACTERS)] || *login == '-' ||
        strstr(login, "@-") || strstr(login, "/-"))
        return draft_error(entry, "login", err, "login is \"%.80s\"; it must be %s", login,
                           ssh ? "[USER@]HOST or ssh://[USER@]HOST[:PORT], and no name in it may "
                                 "start with '-'"
                               : "the name of one Slurm node");
    return 0;
}

/* No quoting carries a newline through every login shell. */
static int path_is_one_line(const struct draft *draft, const char *key, const char *path,
                            struct error *err)
{
    for (; *path; path++)
        if (iscntrl((unsigned char)*path))
            return draft_error(draft, key, err, "%s holds a control character; remove it", key);
    return 0;
}

static int options_are_options(const struct draft *draft, const struct launch_conf *launch,
                               struct error *err)
{
    for (size_t i = 0; i < launch->ssh_option_count; i++)
        if (!isalpha((unsigned char)launch->ssh_options[i][0]))
            return draft_error(draft, "launch.ssh_options", err,
                               "launch.ssh_options has \"%.80s\"; write each as in ssh_config, "
                               "such as \"Port=2222\"",
                               launch->ssh_options[i]);
    for (size_t i = 0; i < launch->srun_option_count; i++)
        if (launch->srun_options[i][0] != '-' || !strcmp(launch->srun_options[i], "--"))
            return draft_error(draft, "launch.srun_options", err,
                               "launch.srun_options has \"%.80s\"; write each as one word, such "
                               "as \"--partition=debug\"",
                               launch->srun_options[i]);
    return 0;
}

int check_launch(const struct draft *draft, const struct testbed *testbed, struct error *err)
{
    const struct launch_conf *launch = &testbed->launch;
    int rc = options_are_options(draft, launch, err);

    for (size_t i = 0; !rc && i < testbed->host_count; i++)
        rc = login_is_plain(draft_entry(draft, "hosts", i), &testbed->hosts[i], err);
    if (rc || (rc = path_is_one_line(draft, "launch.dir", launch->dir, err)))
        return rc;
    if (launch->program[0] && launch->program[0] != '/')
        return draft_error(draft, "launch.program", err,
                           "launch.program is \"%.80s\"; give a full path, such as "
                           "/opt/anytest/bin/anytest",
                           launch->program);
    return path_is_one_line(draft, "launch.program", launch->program, err);
}
