/* Why a command might show no RDMA call. */
#pragma once

/* A sentence without its full stop, for a command that has shown none. `path` is its program's. */
const char *program_untraced_reason(const char *path);
