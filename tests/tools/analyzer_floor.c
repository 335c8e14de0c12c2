/*
 * analyzer_floor frames|records CAPTURE: does only the start of an analysis, and prints a count.
 * `frames` reads the file and steps from frame to frame. `records` also checks each frame, pairs
 * the directions and makes the records, but gives them to no measure.
 */
#include <stdio.h>

#include "analyzer/source/capture/input.h"
#include "analyzer/source/source.h"

static ssize_t count_frames(const char *path, struct error *err)
{
    struct capture_input input = { 0 };
    struct stamped_frame frames[128];
    const struct capture_file *file;
    ssize_t total = capture_input_open(&input, &path, 1, err);
    size_t count;

    while (total >= 0 && (count = capture_input_next(&input, &file, frames, ARRAY_SIZE(frames))))
        total += (ssize_t)count;
    capture_input_close(&input);
    return total;
}

static ssize_t count_records(const char *path, struct error *err)
{
    const struct record *batch;
    struct source *source;
    ssize_t total = capture_source_open(&path, 1, 0, &source, err), count;

    if (total)
        return total;
    while ((count = source->ops->read(source, &batch, err)) > 0)
        total += count;
    source->ops->close(source);
    return count ? count : total;
}

int main(int argc, char **argv)
{
    struct error err = { "usage: analyzer_floor frames|records CAPTURE" };
    ssize_t total = -1;

    if (argc == 3 && strcmp(argv[1], "frames") == 0)
        total = count_frames(argv[2], &err);
    else if (argc == 3 && strcmp(argv[1], "records") == 0)
        total = count_records(argv[2], &err);
    if (total < 0) {
        fprintf(stderr, "%s\n", err.text);
        return EXIT_USAGE;
    }
    printf("%zd\n", total);
    return EXIT_CLEAN;
}
