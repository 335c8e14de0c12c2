#include "common/util/paths.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/util/base.h"

static int own_folder(char folder[PATH_MAX], struct error *err)
{
    ssize_t length = readlink("/proc/self/exe", folder, PATH_MAX);
    char *slash = length > 0 && length < PATH_MAX ? memrchr(folder, '/', (size_t)length) : NULL;

    if (!slash)
        return error_set(err, -ENOENT, "cannot read /proc/self/exe; mount /proc");
    *slash = '\0';
    return 0;
}

int paths_program(const char *name, char path[PATH_MAX], struct error *err)
{
    char folder[PATH_MAX];
    int rc = own_folder(folder, err);

    if (rc)
        return rc;
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX || access(path, X_OK))
        return error_set(err, -ENOENT,
                         "there is no program %s in %s; build it with `make`, as `make analyzer` "
                         "gives only what reads captures and traces",
                         name, folder);
    return 0;
}

int paths_shipped(const char *relative, char path[PATH_MAX], struct error *err)
{
    /* From PREFIX/bin, from BUILD/bin, and from BUILD/tests/KIND. */
    static const char *const roots[] = { "../share/anytest", "../..", "../../.." };
    char folder[PATH_MAX], candidate[PATH_MAX];
    int rc = own_folder(folder, err);

    if (rc)
        return rc;
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        /* Some other tree's "conf" or "scripts" must not pass for ours. */
        if (snprintf(candidate, PATH_MAX, "%s/%s/conf/testbeds", folder, roots[i]) >= PATH_MAX ||
            access(candidate, F_OK))
            continue;
        if (snprintf(candidate, PATH_MAX, "%s/%s/%s", folder, roots[i], relative) < PATH_MAX &&
            realpath(candidate, path))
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
