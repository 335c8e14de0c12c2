#include "primary/orchestrator/remote/remote_command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "primary/orchestrator/system/build.h"
#include "primary/orchestrator/system/files.h"

#define SSH_TIMEOUT_NS (30 * NS_PER_S)
#define QUEUE_TIMEOUT_NS (600 * NS_PER_S)
#define TEXT(number) #number
#define EXIT(status) "exit " TEXT(status)

/*
 * $1 is launch.dir and $2 the copy's name. Anyone may make a folder in /var/tmp, so the default
 * steps past the names that others hold, and must be our own before a program in it is run. srun
 * passes on an XDG_RUNTIME_DIR that exists only where we logged in.
 */
/* clang-format off */
#define ENTER \
    "cd 2>/dev/null; d=$1; n=; " \
    "[ \"$d\" != auto ] || until d=/var/tmp/anytest-$(id -u)${n:+_$n}; " \
    "[ ! -L \"$d\" ] && { mkdir -m 700 \"$d\" 2>/dev/null; [ -O \"$d\" ] || [ ! -e \"$d\" ]; }; " \
    "do n=$((n + 1)); done; " \
    "(umask 077; mkdir -p \"$d\") && cd \"$d\" && [ -w . ] || " EXIT(REACH_NO_FOLDER) "; " \
    "if [ \"$1\" = auto ] && { [ -L \"$d\" ] || [ ! -O . ]; }; then " \
    "echo \"$d is a link, or belongs to another user\" >&2; " EXIT(REACH_NO_FOLDER) "; fi; " \
    "[ -w \"$XDG_RUNTIME_DIR\" ] || unset XDG_RUNTIME_DIR; c=$PWD/programs/$2; "

/* $3: the copy's files, $4: our build, $5: the installed program, $6: whether to use sudo. */
static const char run_script[] = ENTER
    "if [ \"$(\"$5\" host --build 2>/dev/null </dev/null)\" = \"$4\" ]; then "
    "p=$(command -v \"$5\"); "
    "elif [ \"$(cd \"$c\" 2>/dev/null && find . -type f ! -name '.*' | wc -l)\" = \"$3\" ]; then "
    "touch \"$c\"; p=$c/bin/anytest; "
    "else " EXIT(REACH_NO_PROGRAMS) "; fi; "
    "s=$6; shift 6; if [ \"$s\" = sudo ]; then exec sudo -n -- \"$p\" \"$@\"; fi; "
    "exec \"$p\" \"$@\"";

/* $3: where in the copy. rsync adds a host's name, which is dropped, and its own command. */
static const char copy_script[] = ENTER
    "command -v rsync >/dev/null || " EXIT(REACH_NO_RSYNC) "; "
    "mkdir -p \"$c/$3\" && touch \"$c\" || " EXIT(REACH_NO_FOLDER) "; "
    "find programs -maxdepth 1 -name '*.anytest-copy' -mtime +30 -exec rm -rf {} +; "
    "cd \"$c/$3\" && shift 4 && exec \"$@\"";
/* clang-format on */

uint64_t reach_timeout_ns(const struct launch_conf *conf, const struct host_conf *host)
{
    if (conf->timeout_ns)
        return conf->timeout_ns;
    return host->launcher == LAUNCHER_SSH ? SSH_TIMEOUT_NS : QUEUE_TIMEOUT_NS;
}

static int add_tool(struct launch *launch, const char *name, const char *package, struct error *err)
{
    char path[PATH_MAX];

    if (!path_search(name, path))
        return error_set(err, -ENOENT, "there is no %s in this machine's PATH; install %s", name,
                         package);
    launch_add(launch, "%s", path);
    return 0;
}

/* Of two values of an option, ssh takes the first. Keys and host-key checks stay the user's. */
static int add_ssh(const struct reach *reach, struct launch *launch, struct error *err)
{
    static const char *const ours[] = {
        "BatchMode=yes",         "RemoteCommand=none",    "ClearAllForwardings=yes",
        "ServerAliveInterval=5", "ServerAliveCountMax=6",
    };
    const struct launch_conf *conf = reach->conf;
    char config[PATH_MAX];
    int rc = add_tool(launch, "ssh", "the OpenSSH client", err);

    if (rc || (rc = path_from_home(conf->ssh_config, config, err)))
        return rc;
    launch_add(launch, "-Tx");
    if (*config)
        launch_add(launch, "-F%s", config);
    for (size_t i = 0; i < conf->ssh_option_count; i++)
        launch_add(launch, "-o%s", conf->ssh_options[i]);
    for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
        launch_add(launch, "-o%s", ours[i]);
    launch_add(launch, "--");
    launch_add(launch, "%s", host_login(reach->host));
    return 0;
}

/* Of two values, srun takes the last. Our limits, such as on locked memory, must not go along. */
static int add_srun(const struct reach *reach, struct launch *launch, struct error *err)
{
    static const char *const ours[] = {
        "--nodes=1",  "--ntasks=1",       "--unbuffered", "--job-name=anytest",
        "--mpi=none", "--propagate=NONE", "--chdir=/",    "--cpu-bind=none",
    };
    int rc = add_tool(launch, "srun", "Slurm's client, or run this on a login node", err);

    for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
        launch_add(launch, "%s", ours[i]);
    launch_add(launch, "--nodelist=%s", host_login(reach->host));
    if (getenv("SLURM_JOB_ID")) {
        launch_add(launch, "--overlap");
        launch_add(launch, "--whole");
    } else if (reach->host->core_count) {
        launch_add(launch, "--exclusive"); /* the testbed names the cores, so we need them all */
    }
    for (size_t i = 0; i < reach->conf->srun_option_count; i++)
        launch_add(launch, "%s", reach->conf->srun_options[i]);
    return rc;
}

/* ssh hands its words to the login shell as one line; srun passes them as they are. */
static void add_far(const struct reach *reach, struct launch *launch, const char *word)
{
    if (reach->host->launcher == LAUNCHER_SSH)
        launch_add_quoted(launch, word);
    else
        launch_add(launch, "%s", word);
}

static int add_script(const struct reach *reach, const char *script, struct launch *launch,
                      struct error *err)
{
    const char *given = reach->conf->dir;
    char dir[CONFIG_TEXT_MAX + 2] = "auto";
    int rc = reach->host->launcher == LAUNCHER_SSH ? add_ssh(reach, launch, err)
                                                   : add_srun(reach, launch, err);

    if (*given)
        snprintf(dir, sizeof(dir), "%s%s", *given == '/' ? "" : "./",
                 strncmp(given, "~/", 2) ? given : given + 2);
    const char *words[] = { "/bin/sh", "-c", script, "anytest", dir, reach->payload->name };

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        add_far(reach, launch, words[i]);
    return rc;
}

static int check_length(const struct launch *launch, struct error *err)
{
    return launch->overflowed ? error_set(err, -E2BIG, "the launcher's command is too long") : 0;
}

int reach_anytest(const struct reach *reach, const char *const *words, struct launch *launch,
                  struct error *err)
{
    char files[16];

    *launch = (struct launch){ 0 };
    int rc = add_script(reach, run_script, launch, err);

    snprintf(files, sizeof(files), "%u", reach->payload->files);
    add_far(reach, launch, files);
    add_far(reach, launch, build_identity());
    add_far(reach, launch, reach->conf->program[0] ? reach->conf->program : "anytest");
    add_far(reach, launch, reach->conf->sudo ? "sudo" : "self");
    for (; *words; words++)
        add_far(reach, launch, *words);
    return rc ? rc : check_length(launch, err);
}

int reach_copy(const struct reach *reach, struct launch *launch, struct error *err)
{
    const struct payload *payload = reach->payload;
    struct launch transport = { 0 };
    int rc = add_script(reach, copy_script, &transport, err);

    add_far(reach, &transport, payload->bundle ? "." : "bin");
    *launch = (struct launch){ 0 };
    if (rc || (rc = add_tool(launch, "rsync", "it, or this build of Anytest on every host", err)))
        return rc;
    launch_add(launch, "-rLptO");
    launch_add(launch, "--chmod=go-w");
    launch_add(launch, "--exclude=.*");
    if (!payload->bundle) {
        launch_add(launch, "--exclude=*/");
        launch_add(launch, "--include=anytest*");
        launch_add(launch, "--exclude=*");
    }
    launch_add(launch, "-e");
    launch_add_for_rsync(launch, &transport);
    launch_add(launch, "%s/", payload->root);
    launch_add(launch, "there:.");
    return check_length(launch, err);
}
