#include <errno.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/report/report.h"
#include "analyzer/verdict/search_run.h"
#include "common/util/publish.h"

/* The result comes last: where it is, the report is too. */
static const struct {
    const char *name;
    int (*write)(const struct result *result, FILE *out);
} files[] = {
    { REPORT_JUNIT_NAME, report_junit },
    { REPORT_CSV_NAME, report_sweep_csv },
    { REPORT_HTML_NAME, report_html },
    { REPORT_JSON_NAME, report_json },
};

int report_check_unused(const char *folder, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        g_autofree char *path = g_strconcat(folder, "/", files[i].name, NULL);
        struct stat status;

        if (!lstat(path, &status))
            return error_set(err, -EEXIST, "%s already holds a %s; give -o a new folder", folder,
                             files[i].name);
        if (errno != ENOENT)
            return error_set(err, -EINVAL, "cannot use %s: %s; give -o a new folder", folder,
                             strerror(errno));
    }
    return 0;
}

static int make_folders(const char *folder)
{
    return g_mkdir_with_parents(folder, 0777) ? -errno : 0;
}

static int write_draft(const struct result *result, size_t file, const char *draft)
{
    FILE *out = fopen(draft, "wxe");
    int rc;

    if (!out)
        return -errno;
    rc = files[file].write(result, out);
    if (!rc && (fflush(out) || ferror(out)))
        rc = errno ? -errno : -EIO;
    if (fclose(out) && !rc)
        rc = -errno;
    return rc;
}

static int publish(const char *draft, const char *path, bool replace)
{
    if (!replace)
        return publish_new_name(draft, path);
    return rename(draft, path) ? -errno : 0;
}

static int save_file(const struct result *result, size_t file, const char *folder, bool replace)
{
    g_autofree char *path = g_strconcat(folder, "/", files[file].name, NULL);
    g_autofree char *draft = g_strdup_printf("%s/.%s.%d", folder, files[file].name, (int)getpid());
    int rc = write_draft(result, file, draft);

    if (!rc)
        rc = publish(draft, path, replace);
    if (rc)
        unlink(draft);
    return rc;
}

/* One that is there already stays: the user may have edited it. */
static int save_scenario(const struct diagnosed *diagnosed, const char *folder)
{
    g_autofree char *path = g_build_filename(folder, diagnosed->scenario_file, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    int rc = make_folders(parent);
    FILE *out = rc ? NULL : fopen(path, "wxe");

    if (!out)
        return rc || errno == EEXIST ? rc : -errno;
    bool written = fputs(diagnosed->scenario_text, out) >= 0;

    return fclose(out) || !written ? -EIO : 0;
}

int report_save(const struct result *result, const char *folder, bool replace, struct error *err)
{
    const bool wanted[ARRAY_SIZE(files)] = { result->tests, result->sweep, true, true };
    int rc = replace ? 0 : make_folders(folder);

    EACH (finding, result->findings)
        if (!rc && finding->diagnosed)
            rc = save_scenario(finding->diagnosed, folder);
    for (size_t i = 0; !rc && i < ARRAY_SIZE(files); i++)
        if (wanted[i])
            rc = save_file(result, i, folder, replace);
    if (rc)
        return error_set(err, rc, "cannot write the report into %s: %s; give -o another folder",
                         folder, strerror(-rc));
    return 0;
}
