#include "common/util/paths.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include "common/util/base.h"

/* The folder of the running program, or NULL. */
static char *program_folder(struct error *err)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);

    if (!program)
        error_format(err, "cannot read /proc/self/exe; mount /proc");
    return program ? g_path_get_dirname(program) : NULL;
}

int paths_program(const char *name, char path[PATH_MAX], struct error *err)
{
    g_autofree char *folder = program_folder(err);

    if (!folder)
        return -ENOENT;
    if (g_snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX || access(path, X_OK))
        return error_set(err, -ENOENT,
                         "there is no program %s in %s; build it with `make`, as `make analyzer` "
                         "gives only what reads captures and traces",
                         name, folder);
    return 0;
}

int paths_library(const char *name, char path[PATH_MAX], struct error *err)
{
    g_autofree char *folder = program_folder(err);

    if (!folder)
        return -ENOENT;
    g_autofree char *wanted = g_build_filename(folder, "../lib/anytest", name, NULL);

    if (!realpath(wanted, path))
        return error_set(err, -ENOENT,
                         "there is no library %s; build it with `make`, or install Anytest whole",
                         wanted);
    return 0;
}

int paths_shipped(const char *relative, char path[PATH_MAX], struct error *err)
{
    /* From PREFIX/bin, from BUILD/bin, and from BUILD/tests/KIND. */
    static const char *const roots[] = { "../share/anytest", "../..", "../../.." };
    g_autofree char *folder = program_folder(err);

    if (!folder)
        return -ENOENT;
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        /* Some other tree's "conf" or "scripts" must not pass for ours. */
        g_autofree char *mark = g_build_filename(folder, roots[i], "conf/testbeds", NULL);
        g_autofree char *candidate = g_build_filename(folder, roots[i], relative, NULL);

        if (!access(mark, F_OK) && realpath(candidate, path))
            return 0;
    }
    return error_set(err, -ENOENT,
                     "cannot find %s in %s/../.. or %s/../share/anytest; keep the programs in "
                     "their checkout, or install them whole",
                     relative, folder, folder);
}

const char *paths_setup(char path[PATH_MAX])
{
    struct error ignored;

    return paths_shipped("scripts/setup", path, &ignored) ? "scripts/setup" : path;
}
