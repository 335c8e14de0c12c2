#pragma once

/* Removes a folder and all that it holds, as far as it can. It follows no link and no mount. */
void tree_remove(const char *folder);
