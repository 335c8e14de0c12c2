#include <errno.h>
#include <glib.h>

#include "analyzer/cli/commands.h"
#include "analyzer/report/report.h"

int present(const struct result *result, struct presentation how, struct error *err)
{
    int rc = how.folder ? report_save(result, how.folder, how.replace, err) : 0;

    if (how.json)
        return report_json(result, stdout) ? error_set(err, -ENOMEM, "out of memory") : rc;
    if (how.quiet)
        return rc;
    report_terminal(result, stdout);
    if (how.folder && !rc)
        printf("\nReport: %s%s" REPORT_HTML_NAME "\n", how.folder,
               g_str_has_suffix(how.folder, "/") ? "" : "/");
    else if (!how.no_files)
        puts("\nNo report was written; add -o DIR for one with charts.");
    return rc;
}
