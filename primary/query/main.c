/* anytest-query: asks a Prometheus server. As a program of its own, it alone links libcurl. */
#include <curl/curl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>

#include "common/util/base.h"
#include "common/util/error.h"

#define PROGRAM "anytest-query"
#define QUICK_S 10L  /* to connect, and for a question that takes the server no work */
#define QUERY_S 125L /* its own limit is 2 minutes */
#define ANSWER_BYTES_MAX (UINT64_C(1) << 29)

static size_t gather(const char *bytes, size_t size, size_t count, void *answer)
{
    g_string_append_len(answer, bytes, (gssize)(size * count));
    return ((GString *)answer)->len > ANSWER_BYTES_MAX ? 0 : size * count;
}

/* What follows a "?" is posted, since a query may be longer than a URL can be. */
static int ask(CURL *curl, const char *server, const char *question, GString *answer,
               struct error *err)
{
    const char *form = strchr(question, '?');
    g_autofree char *url =
        g_strdup_printf("%s/api/v1/%.*s", server, (int)strcspn(question, "?"), question);
    long patience_s = form ? QUERY_S : QUICK_S, status = 0, cause = 0;

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, patience_s);
    if (form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, form + 1);
    else
        curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    g_string_truncate(answer, 0);

    CURLcode code = curl_easy_perform(curl);

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &cause);
    if (code == CURLE_OPERATION_TIMEDOUT)
        return error_set(err, -1,
                         "timed out: the server stalled, and gave no whole answer in %ld s",
                         patience_s);
    if (code == CURLE_WRITE_ERROR)
        return error_set(err, -1, "an answer is over the limit of 512 MiB");
    if (code)
        return error_set(err, -1, "%s%s%s", curl_easy_strerror(code), cause ? ": " : "",
                         cause ? strerror((int)cause) : "");
    /* Prometheus explains its own refusals in JSON. */
    if (status >= 300 && !(*answer->str == '{' && strstr(answer->str, "\"errorType\"")))
        return error_set(
            err, -1, "the server refuses with HTTP status %ld%s", status,
            status == 401 || status == 403 ? "; give a login as https://USER:PASSWORD@HOST"
            : status == 404 ? "; give Prometheus's own address, and not an exporter's or Grafana's"
                            : "");
    return 0;
}

int main(int argc, char **argv)
{
    g_autoptr(GString) answer = g_string_new(NULL);
    struct error err = { "cannot start libcurl" };

    if (argc < 3) {
        bool version = argc == 2 && !strcmp(argv[1], "--version");

        puts(version ? PROGRAM " " ANYTEST_VERSION
                     : "Usage: " PROGRAM " URL QUESTION...\n\nInternal: `anytest triage` asks "
                       "Prometheus through it. It ends each answer with a NUL.");
        return version || (argc == 2 && !strcmp(argv[1], "--help")) ? EXIT_CLEAN : EXIT_USAGE;
    }
    CURL *curl = curl_easy_init();
    int rc = curl ? 0 : -1;

    curl_easy_setopt(curl, CURLOPT_USERAGENT, "anytest/" ANYTEST_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, QUICK_S);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 3L);
    curl_easy_setopt(curl, CURLOPT_POSTREDIR, (long)CURL_REDIR_POST_ALL);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, gather);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    for (int i = 2; !rc && i < argc; i++)
        if (!(rc = ask(curl, argv[1], argv[i], answer, &err)) &&
            (!fwrite(answer->str, strlen(answer->str) + 1, 1, stdout) || fflush(stdout)))
            rc = error_set(&err, -1, "cannot pass its answer on");
    curl_easy_cleanup(curl);
    if (rc)
        fprintf(stderr, "%s\n", err.text);
    return rc ? EXIT_NO_VERDICT : EXIT_CLEAN;
}
