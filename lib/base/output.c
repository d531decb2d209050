/* Replacing a file without tearing it, and without changing what leads to it or who may read it.
 *
 * The file's folder is opened once, so all happens in that folder even if it is moved meanwhile. */
#include "base/file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LINK_LIMIT = 40 /* as the kernel's */
};

struct tn_output {
    char *path; /* for messages */
    int folder; /* with links followed, as is the name in it */
    char *name, *partial_name;
    int fd;
    bool owns_partial;
};

/* Changes the output's folder and name to those of `path`, which starts from `base`. */
static tn_status step_to(tn_output *output, int base, const char *path)
{
    const char *name = basename(path);
    TN_FREED char *parent = NULL;
    TN_TRY(tn_format(&parent, "%.*s.", (int)(name - path), path));
    int folder = openat(base, parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return tn_fail_errno("%s: cannot create", output->path);
    tn_close_descriptor(&output->folder);
    output->folder = folder;
    free(TN_TAKE(output->name));
    return tn_format(&output->name, "%s", name);
}

/* Finds the file that is to be replaced. The last link may lead to one that is not there yet. */
static tn_status locate(tn_location file, tn_output **result)
{
    struct stat about;
    bool exists = fstatat(file.folder, file.name, &about, 0) == 0;
    if (!exists && errno != ENOENT)
        return tn_fail_errno("%s: cannot create", file.path);
    if (exists && !S_ISREG(about.st_mode))
        return tn_fail(TN_ERROR_SYSTEM, "%s: exists, and is not a regular file", file.path);
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(TN_ALLOC(output, 1));
    output->fd = output->folder = -1;
    TN_TRY(tn_format(&output->path, "%s", file.path));
    TN_TRY(step_to(output, file.folder, file.name));
    for (int links = 0; links < LINK_LIMIT; links++) {
        char target[PATH_MAX] = "";
        if (readlinkat(output->folder, output->name, target, sizeof target - 1) < 0)
            break;
        TN_TRY(step_to(output, output->folder, target));
    }
    *result = TN_TAKE(output);
    return TN_OK;
}

/* Only root can give a file away, and some file systems have neither owners nor modes. */
bool tn_inherit_access(int fd, int folder, const char *name, unsigned more_mode)
{
    struct stat old;
    if (fstatat(folder, name, &old, 0) != 0)
        return false;
    bool has_group =
        fchown(fd, old.st_uid, old.st_gid) == 0 || fchown(fd, (uid_t)-1, old.st_gid) == 0;
    mode_t kept = has_group ? ALLPERMS : ACCESSPERMS;
    fchmod(fd, (old.st_mode & kept) | more_mode);
    return true;
}

static tn_status open_partial(tn_output *output)
{
    TN_TRY(tn_format(&output->partial_name, "%s.partial", output->name));
    output->fd = openat(output->folder, output->partial_name,
                        O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (output->fd < 0)
        return tn_fail_errno("%s: cannot create", output->path);
    if (!tn_claim(output->fd, output->folder, output->partial_name))
        return tn_fail(TN_ERROR_SYSTEM, "%s: another process is writing it", output->path);
    output->owns_partial = true;
    if (ftruncate(output->fd, 0) != 0)
        return tn_fail_errno("%s: cannot write", output->path);
    /* Private from its first byte; but writable, for whoever takes it over after a kill. */
    tn_inherit_access(output->fd, output->folder, output->name, S_IWUSR);
    return TN_OK;
}

tn_status tn_output_create_at(tn_location file, tn_output **result)
{
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(locate(file, &output));
    TN_TRY(open_partial(output));
    if (file.like && faccessat(output->folder, output->name, F_OK, 0) != 0)
        tn_inherit_access(output->fd, file.folder, file.like, S_IWUSR);
    *result = TN_TAKE(output);
    return TN_OK;
}

tn_status tn_output_create(const char *path, tn_output **output)
{
    return tn_output_create_at((tn_location){AT_FDCWD, path, path}, output);
}

tn_status tn_output_write(tn_output *output, const void *data, size_t size)
{
    return tn_write_fully(output->fd, output->path, data, size);
}

tn_status tn_output_commit(tn_output *output)
{
    if (fsync(output->fd) != 0)
        return tn_fail_errno("%s: cannot write", output->path);
    tn_inherit_access(output->fd, output->folder, output->name, 0);
    if (renameat(output->folder, output->partial_name, output->folder, output->name) != 0)
        return tn_fail_errno("%s: cannot replace", output->path);
    output->owns_partial = false;
    return tn_sync_folder(output->folder, output->path);
}

void tn_output_free(tn_output *output)
{
    if (!output)
        return;
    if (output->owns_partial)
        unlinkat(output->folder, output->partial_name, 0);
    tn_close_descriptor(&output->fd);
    tn_close_descriptor(&output->folder);
    free(output->path);
    free(output->name);
    free(output->partial_name);
    free(output);
}

tn_status tn_write_file(const char *path, const void *data, size_t size)
{
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(tn_output_create(path, &output));
    TN_TRY(tn_output_write(output, data, size));
    return tn_output_commit(output);
}

static tn_status copy_to(tn_output *output, int fd)
{
    char block[1 << 16];
    TN_TRY(open_partial(output));
    for (size_t got = sizeof block; got == sizeof block;) {
        TN_TRY(tn_read_fully(fd, output->path, block, sizeof block, &got));
        TN_TRY(tn_output_write(output, block, got));
    }
    return tn_output_commit(output);
}

tn_status tn_move_file(int folder, const char *name, tn_location to)
{
    TN_CLOSED int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? TN_OK : tn_fail_errno("%s: cannot replace", to.path);
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(locate(to, &output));
    tn_inherit_access(fd, output->folder, output->name, 0);
    if (renameat(folder, name, output->folder, output->name) == 0)
        return tn_sync_folder(output->folder, to.path);
    if (errno != EXDEV)
        return tn_fail_errno("%s: cannot replace", to.path);
    TN_TRY(copy_to(output, fd));
    return unlinkat(folder, name, 0) == 0 ? TN_OK : tn_fail_errno("%s: cannot replace", to.path);
}

bool tn_link_file(tn_location from, tn_location to)
{
    return linkat(from.folder, from.name, to.folder, to.name, AT_SYMLINK_FOLLOW) == 0 &&
           tn_sync_folder(to.folder, to.path) == TN_OK;
}
