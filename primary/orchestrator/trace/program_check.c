#include "primary/orchestrator/trace/program_check.h"

#include <elf.h>
#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/util/arena.h"

/* A program that names no loader loads no library. */
static bool is_static(const char *path)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    const char *bytes = file ? g_mapped_file_get_contents(file) : NULL;
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    Elf64_Ehdr header;
    Elf64_Phdr segment;

    if (size < sizeof(header) || memcmp(bytes, ELFMAG, SELFMAG) != 0 ||
        bytes[EI_CLASS] != ELFCLASS64)
        return false;
    memcpy(&header, bytes, sizeof(header));
    if (header.e_phoff > size || (size - header.e_phoff) / sizeof(segment) < header.e_phnum)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        memcpy(&segment, bytes + header.e_phoff + i * sizeof(segment), sizeof(segment));
        if (segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

const char *program_untraced_reason(const char *path)
{
    static const char *const launchers[] = { "srun", "mpirun", "mpiexec", "ssh", "sbatch", NULL };
    g_autofree char *name = g_path_get_basename(path);
    struct stat status = { 0 };

    stat(path, &status);
    if (status.st_mode & (S_ISUID | S_ISGID) || getxattr(path, "security.capability", NULL, 0) > 0)
        return textf(
            "%s is setuid, setgid or has file capabilities, so the loader preloads nothing "
            "into it and no RDMA call was traced; trace a plain copy of it",
            name);
    if (is_static(path))
        return textf("%s is statically linked, so nothing can be preloaded into it and no RDMA "
                     "call was traced; link it with the shared libibverbs",
                     name);
    if (g_strv_contains(launchers, name))
        return textf("%s made no RDMA call on this host; put the tracer after it, as in `%s ... "
                     "anytest trace -o DIR -- PROGRAM`",
                     name, name);
    return textf("%s made no RDMA call, nor did its children; it may have used TCP or shared "
                 "memory, have libibverbs linked in, have cleared LD_PRELOAD, or have entered "
                 "a container or another network namespace",
                 name);
}
