/* What the user sees on standard error: notices always, and on a terminal one line of progress. */
#pragma once

/* What is going on now. `share` is how much of it is done, or negative if that is unknown. */
void progress_show(double share, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* One step of a long command. Where no line can be drawn, it is printed for the log. */
void progress_step(const char *text);

/* Keeps the line's clock going; cheap enough for any loop that waits. */
void progress_tick(void);

/* Erases the line, before anything else is printed. */
void progress_clear(void);

void progress_notice(const char *format, ...) __attribute__((format(printf, 1, 2)));
