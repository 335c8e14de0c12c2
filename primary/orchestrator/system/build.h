#pragma once

/* The release and a digest of its sources: the same on every system that was built from them. */
const char *build_identity(void);
