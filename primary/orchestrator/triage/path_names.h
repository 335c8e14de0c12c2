/* What a dump's path, or a heading in it, says of its host, its device and its time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Interned texts; NULL where the path says nothing. */
struct path_names {
    const char *host, *device, *bond;
    const char *host_of_named; /* the host, where the text names its devices itself */
    const char *when;          /* "" if none; they sort by strverscmp() */
    double time_s;             /* 0 if it has no date */
    bool host_in_tree;         /* a folder inside the tree gave the host */
    /* Which part, counted from the end, is a folder such as t1 or data that may be a host's. */
    size_t maybe_host;
};

/*
 * `inside` is how many of the path's last parts lie in a tree that the user named. Of the folders
 * before those only the nearest counts, and only if it looks like a host's.
 */
struct path_names path_names(const char *path, size_t inside);

/* The same, but the folder that `maybe_host` numbered is taken for the host. */
struct path_names path_names_of_host(const char *path, size_t inside, size_t maybe_host);

/* Such as eth3, enp59s0f0np0, bond0 or mlx5_3. */
bool name_is_device(const char *word);
bool name_is_rdma(const char *word);

/* Such as "before" or "counters", which name neither a host nor a device. */
bool name_is_filler(const char *word);

/* An ISO 8601 date and time, with or without its punctuation; 0 for anything else. */
double date_seconds(const char *text);
