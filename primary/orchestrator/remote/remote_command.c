#include "primary/orchestrator/remote/remote_command.h"

#include <errno.h>
#include <inttypes.h>

#include "common/util/hostlist.h"
#include "primary/orchestrator/remote/payload.h"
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
    "(umask 077; mkdir -p \"$d\") && cd \"$d\" && [ -w . ] || " EXIT(REMOTE_NO_FOLDER) "; " \
    "if [ \"$1\" = auto ] && { [ -L \"$d\" ] || [ ! -O . ]; }; then " \
    "echo \"$d is a link, or belongs to another user\" >&2; " EXIT(REMOTE_NO_FOLDER) "; fi; " \
    "[ -w \"$XDG_RUNTIME_DIR\" ] || unset XDG_RUNTIME_DIR; c=$PWD/programs/$2; "

/* $3: the copy's files, $4: our build, $5: the installed program, $6: whether to use sudo. */
#define RUN ENTER \
    "if [ \"$(\"$5\" host --build 2>/dev/null </dev/null)\" = \"$4\" ]; then " \
    "p=$(command -v \"$5\"); " \
    "elif [ \"$(cd \"$c\" 2>/dev/null && find . -type f ! -name '.*' | wc -l)\" = \"$3\" ]; then " \
    "touch \"$c\"; p=$c/bin/anytest; " \
    "else " EXIT(REMOTE_NO_PROGRAMS) "; fi; " \
    "s=$6; shift 6; if [ \"$s\" = sudo ]; then exec sudo -n -- \"$p\" \"$@\"; fi; " \
    "exec \"$p\" \"$@\""

static const char run_script[] = RUN;

/* The tasks of a step share their output, so each says under its node's name how it ended. */
static const char fanout_script[] =
    "h=${SLURMD_NODENAME:-here}; set -- \"$@\" \"$h\"; exec 3>&1; "
    "e=$( (" RUN ") 2>&1 >&3 ); s=$?; "
    "printf '@ %s exit %s %.300s\\n' \"$h\" \"$s\" \"$(printf %s \"$e\" | tail -n 1)\"";

/* $3: where in the copy. rsync adds a host's name, which is dropped, and its own command. */
static const char copy_script[] = ENTER
    "command -v rsync >/dev/null || " EXIT(REMOTE_NO_RSYNC) "; "
    "mkdir -p \"$c/$3\" && touch \"$c\" || " EXIT(REMOTE_NO_FOLDER) "; "
    "find programs -maxdepth 1 -name '*.anytest-copy' -mtime +30 -exec rm -rf {} +; "
    "cd \"$c/$3\" && shift 4 && exec \"$@\"";
/* clang-format on */

uint64_t remote_timeout_ns(const struct launch_conf *conf, const struct host_conf *host)
{
    if (conf->timeout_ns)
        return conf->timeout_ns;
    return host->launcher == LAUNCHER_SSH ? SSH_TIMEOUT_NS : QUEUE_TIMEOUT_NS;
}

static int add_tool(GPtrArray *argv, const char *name, const char *package, struct error *err)
{
    char *path = g_find_program_in_path(name);

    if (!path)
        return error_set(err, -ENOENT, "there is no %s in this machine's PATH; install %s", name,
                         package);
    g_ptr_array_add(argv, path);
    return 0;
}

/* Of two values of an option, ssh takes the first. Keys and host-key checks stay the user's. */
static int add_ssh(const struct launch_conf *conf, const struct host_conf *host, GPtrArray *argv,
                   struct error *err)
{
    g_autofree char *config = path_from_home(conf->ssh_config);
    int rc = add_tool(argv, "ssh", "the OpenSSH client", err);

    argv_add(argv, "-Tx");
    if (*config)
        argv_add(argv, "-F%s", config);
    for (size_t i = 0; i < conf->ssh_option_count; i++)
        argv_add(argv, "-o%s", conf->ssh_options[i]);
    argv_add_words(argv, "-oBatchMode=yes", "-oRemoteCommand=none", "-oClearAllForwardings=yes",
                   "-oServerAliveInterval=5", "-oServerAliveCountMax=6", "--", host_login(host));
    return rc;
}

/* Of two values, srun takes the last. Our limits, such as on locked memory, must not go along. */
static int add_srun(const struct launch_conf *conf, const struct host_conf *host,
                    const GPtrArray *nodes, GPtrArray *argv, struct error *err)
{
    int rc = add_tool(argv, "srun", "Slurm's client, or run this on a login node", err);

    argv_add_words(argv, "--job-name=anytest", "--mpi=none", "--propagate=NONE", "--chdir=/",
                   "--cpu-bind=none");
    if (nodes) /* one that fails must not end the others' tasks */
        argv_add_words(argv, "--ntasks-per-node=1", "--input=all", "--no-kill",
                       "--kill-on-bad-exit=0", "--wait=0");
    else
        argv_add(argv, "--unbuffered"); /* without it, tasks' lines stay whole */
    argv_add(argv, "--nodes=%u", nodes ? nodes->len : 1);
    argv_add(argv, "--ntasks=%u", nodes ? nodes->len : 1);
    argv_add(argv, "--nodelist=%s", nodes ? hostlist_compress(nodes) : host_login(host));
    if (getenv("SLURM_JOB_ID"))
        argv_add_words(argv, "--overlap", "--whole");
    else if (host->core_count || nodes)
        argv_add(argv, "--exclusive"); /* we need the cores that the testbed names, or idle NICs */
    for (size_t i = 0; i < conf->srun_option_count; i++)
        argv_add(argv, "%s", conf->srun_options[i]);
    return rc;
}

/* g_shell_quote() is for sh alone: inside quotes, fish still reads '\' and csh '!'. */
static char *quote_for_any_shell(const char *word)
{
    GString *quoted = g_string_new("'");

    for (; *word; word++)
        g_string_append_printf(quoted, strchr("'\\!", *word) ? "'\\%c'" : "%c", *word);
    return g_string_free(g_string_append_c(quoted, '\''), FALSE);
}

/* Runs the script on the host, with `arguments`, which end with NULL, from $3 on. */
static int add_script(const struct launch_conf *conf, const struct host_conf *host,
                      const GPtrArray *nodes, const struct payload *payload, const char *script,
                      const char *const *arguments, GPtrArray *argv, struct error *err)
{
    bool ssh = host->launcher == LAUNCHER_SSH;
    int rc = ssh ? add_ssh(conf, host, argv, err) : add_srun(conf, host, nodes, argv, err);
    guint first_remote = argv->len;

    argv_add_words(argv, "/bin/sh", "-c", script, "anytest");
    if (conf->dir[0])
        argv_add(argv, "%s%s", conf->dir[0] == '/' ? "" : "./",
                 conf->dir + (g_str_has_prefix(conf->dir, "~/") ? 2 : 0));
    else
        argv_add(argv, "auto");
    argv_add(argv, "%016" PRIx64 ".anytest-copy", payload->digest);
    argv_add_list(argv, arguments);
    /* ssh hands its words to the login shell as one line; srun passes them as they are. */
    for (guint i = first_remote; ssh && i < argv->len; i++) {
        g_autofree char *word = argv->pdata[i];

        argv->pdata[i] = quote_for_any_shell(word);
    }
    return rc;
}

int remote_command_host(const struct launch_conf *conf, const struct host_conf *host,
                        const GPtrArray *nodes, const char *option, GPtrArray *argv,
                        struct error *err)
{
    const struct payload *payload = payload_find(conf, err);

    if (!payload)
        return -ENOENT;
    g_autofree char *files = g_strdup_printf("%u", payload->files);
    const char *arguments[] = { files,
                                build_identity(),
                                conf->program[0] ? conf->program : "anytest",
                                conf->sudo ? "sudo" : "self",
                                "host",
                                option,
                                NULL };

    return add_script(conf, host, nodes, payload, nodes ? fanout_script : run_script, arguments,
                      argv, err);
}

/* The words as one, in the form that `rsync -e` splits again. */
static char *join_for_rsync(const GPtrArray *words)
{
    GString *line = g_string_new(NULL);

    for (guint i = 0; i < words->len; i++) {
        g_autoptr(GString) word = g_string_new(words->pdata[i]);

        g_string_replace(word, "\"", "\"\"", 0);
        g_string_append_printf(line, "%s\"%s\"", i ? " " : "", word->str);
    }
    return g_string_free(line, FALSE);
}

int remote_command_copy(const struct launch_conf *conf, const struct host_conf *host,
                        GPtrArray *argv, struct error *err)
{
    g_autoptr(GPtrArray) transport = g_ptr_array_new_with_free_func(g_free);
    const struct payload *payload = payload_find(conf, err);

    if (!payload ||
        add_script(conf, host, NULL, payload, copy_script,
                   (const char *[]){ payload->bundle ? "." : "bin", NULL }, transport, err) ||
        add_tool(argv, "rsync", "it, or this build of Anytest on every host", err))
        return -ENOENT;
    argv_add_words(argv, "-rLptO", "--chmod=go-w", "--exclude=.*");
    if (!payload->bundle)
        argv_add_words(argv, "--exclude=*/", "--include=anytest*", "--exclude=*");
    argv_add(argv, "-e");
    g_ptr_array_add(argv, join_for_rsync(transport));
    argv_add(argv, "%s/", payload->root);
    argv_add(argv, "there:.");
    return 0;
}
