/* Files and folders. */
#include "base/file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool tn_file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool tn_is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static bool is_named(const struct stat *file, const char *path)
{
    struct stat named;
    return stat(path, &named) == 0 && named.st_dev == file->st_dev && named.st_ino == file->st_ino;
}

bool tn_is_same_file(const char *path, const char *other_path)
{
    struct stat about;
    return stat(path, &about) == 0 && is_named(&about, other_path);
}

tn_status tn_read_fully(int fd, const char *name, void *data, size_t size, size_t *got)
{
    for (*got = 0; *got < size;) {
        ssize_t count = read(fd, (char *)data + *got, size - *got);
        if (count == 0)
            break;
        if (count > 0)
            *got += (size_t)count;
        else if (errno != EINTR)
            return tn_fail_errno("%s", name);
    }
    return TN_OK;
}

tn_status tn_write_fully(int fd, const char *name, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)data + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return tn_fail_errno("%s: cannot write", name);
    }
    return TN_OK;
}

void tn_close_descriptor(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

tn_status tn_mapping_open(tn_mapping *mapping, const char *path)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    TN_CLOSED int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat about;
    if (fd < 0 && strcmp(path, "-") == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "-: this input cannot come from stdin; name its file");
    if (fd < 0 || fstat(fd, &about) != 0)
        return tn_fail_errno("%s", path);
    if (!S_ISREG(about.st_mode))
        return tn_fail(TN_ERROR_DATA, "%s: %s", path,
                       S_ISDIR(about.st_mode) ? "is a folder, not a file" : "not a regular file");
    size_t size = (size_t)about.st_size;
    const char *data = size == 0 ? "" : mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return tn_fail_errno("%s: cannot map", path);
    *mapping = (tn_mapping){data, size};
    return TN_OK;
}

void tn_mapping_release(tn_mapping *mapping)
{
    if (mapping->size > 0)
        munmap((void *)mapping->data, mapping->size);
    *mapping = (tn_mapping){0};
}

bool tn_claim(int fd, const char *path)
{
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return false;
    struct stat opened;
    return fstat(fd, &opened) == 0 && is_named(&opened, path);
}

struct tn_output {
    char *path, *partial_path;
    int fd;
    bool owns_partial;
};

tn_status tn_output_create(const char *path, tn_output **result)
{
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return tn_fail(TN_ERROR_SYSTEM, "%s: exists, and is not a regular file", path);
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(TN_ALLOC(output, 1));
    output->fd = -1;
    TN_TRY(tn_format(&output->path, "%s", path));
    TN_TRY(tn_format(&output->partial_path, "%s.partial", path));
    output->fd = open(output->partial_path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (output->fd < 0)
        return tn_fail_errno("%s: cannot create", path);
    if (!tn_claim(output->fd, output->partial_path))
        return tn_fail(TN_ERROR_SYSTEM, "%s: another process is writing it", path);
    output->owns_partial = true;
    if (ftruncate(output->fd, 0) != 0)
        return tn_fail_errno("%s: cannot write", path);
    *result = TN_TAKE(output);
    return TN_OK;
}

tn_status tn_output_write(tn_output *output, const void *data, size_t size)
{
    return tn_write_fully(output->fd, output->path, data, size);
}

tn_status tn_output_commit(tn_output *output)
{
    if (fsync(output->fd) != 0)
        return tn_fail_errno("%s: cannot write", output->path);
    if (rename(output->partial_path, output->path) != 0)
        return tn_fail_errno("%s: cannot replace", output->path);
    output->owns_partial = false;
    return tn_sync_parent(output->path);
}

void tn_output_free(tn_output *output)
{
    if (!output)
        return;
    if (output->owns_partial)
        unlink(output->partial_path);
    tn_close_descriptor(&output->fd);
    free(output->path);
    free(output->partial_path);
    free(output);
}

tn_status tn_write_file(const char *path, const void *data, size_t size)
{
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(tn_output_create(path, &output));
    TN_TRY(tn_output_write(output, data, size));
    return tn_output_commit(output);
}

tn_status tn_remove_file(const char *path)
{
    if (unlink(path) == 0)
        return tn_sync_parent(path);
    return errno == ENOENT ? TN_OK : tn_fail_errno("%s: cannot remove", path);
}

tn_status tn_sync_parent(const char *path)
{
    TN_FREED char *copy = NULL;
    TN_TRY(tn_format(&copy, "%s", path));
    const char *parent = dirname(copy);
    TN_CLOSED int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Some file systems cannot sync a folder, and say so with EINVAL. */
    if (fd < 0 || (fsync(fd) != 0 && errno != EINVAL))
        return tn_fail_errno("%s: cannot sync", parent);
    return TN_OK;
}

tn_status tn_make_folders(const char *path)
{
    TN_FREED char *prefix = NULL;
    TN_TRY(tn_format(&prefix, "%s/", path));
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
            return tn_fail_errno("%s: cannot create the folder", prefix);
        *slash = '/';
    }
    if (!tn_is_folder(path))
        return tn_fail(TN_ERROR_SYSTEM, "%s: not a folder", path);
    return TN_OK;
}
