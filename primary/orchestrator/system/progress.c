#include "primary/orchestrator/system/progress.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/util/base.h"

#define REDRAW_NS (100 * NS_PER_MS)
#define BAR "####################"
#define BAR_CELLS ((int)sizeof(BAR) - 1)
#define ERASE "\r\033[K"

/* There is one terminal, so there is one line. */
static struct {
    char text[160];
    double share;
    uint64_t begun_ns, drawn_ns;
    bool visible;
} line;

/* A job in the background must not draw over the shell's prompt. */
static bool may_draw(void)
{
    const char *term = getenv("TERM");
    pid_t foreground = tcgetpgrp(STDERR_FILENO);

    return isatty(STDERR_FILENO) && (foreground < 0 || foreground == getpgrp()) &&
           !(term && strcmp(term, "dumb") == 0);
}

static void draw(uint64_t now_ns)
{
    struct winsize window = { 0 };
    char bar[BAR_CELLS + 16] = "", whole[sizeof(line.text) + sizeof(bar) + 32];
    double share = line.share < 1 ? line.share : 1;

    if (share >= 0)
        snprintf(bar, sizeof(bar), "[%-*.*s] %3.0f%%  ", BAR_CELLS, (int)(share * BAR_CELLS), BAR,
                 share * 100);
    snprintf(whole, sizeof(whole), "%5.1f s  %s%s", (double)(now_ns - line.begun_ns) / NS_PER_S,
             bar, line.text);
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, ERASE "%.*s", window.ws_col ? window.ws_col - 1 : 79, whole);
    line.visible = true;
}

void progress_tick(void)
{
    uint64_t now_ns = monotonic_ns();

    if (!line.text[0] || (line.visible && now_ns - line.drawn_ns < REDRAW_NS))
        return;
    line.drawn_ns = now_ns;
    if (may_draw())
        draw(now_ns);
}

void progress_show(double share, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(line.text, sizeof(line.text), format, args);
    va_end(args);
    for (char *at = line.text; *at; at++) {
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    }
    line.share = share;
    if (!line.begun_ns)
        line.begun_ns = monotonic_ns();
    progress_tick();
}

void progress_step(const char *text)
{
    if (isatty(STDERR_FILENO))
        progress_show(-1, "%s", text);
    else
        fprintf(stderr, "anytest: trial %s\n", text);
}

static void erase(void)
{
    if (line.visible)
        fputs(ERASE, stderr);
    line.visible = false;
}

void progress_clear(void)
{
    erase();
    line.text[0] = '\0';
}

void progress_notice(const char *format, ...)
{
    va_list args;

    erase();
    fputs("anytest: ", stderr);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
}
