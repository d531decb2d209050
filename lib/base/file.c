/* Files and folders. output.c replaces files. */
#include "base/file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool tn_file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool tn_name_exists(const char *path)
{
    struct stat about;
    return lstat(path, &about) == 0;
}

tn_status tn_fail_to_open(const char *path)
{
    char target[256];
    int error = errno;
    ssize_t size = error == ENOENT ? readlink(path, target, sizeof target) : -1;
    errno = error;
    return size < 0 ? tn_fail_errno("%s", path)
                    : tn_fail_errno("%s: a symbolic link to %.*s", path, (int)size, target);
}

bool tn_is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static bool is_named(const struct stat *file, int folder, const char *name)
{
    struct stat named;
    return fstatat(folder, name, &named, 0) == 0 && named.st_dev == file->st_dev &&
           named.st_ino == file->st_ino;
}

bool tn_is_same_file(const char *path, const char *other_path)
{
    struct stat about;
    return stat(path, &about) == 0 && is_named(&about, AT_FDCWD, other_path);
}

bool tn_is_open_as(int fd, int folder, const char *name)
{
    struct stat opened;
    return fstat(fd, &opened) == 0 && is_named(&opened, folder, name);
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
        return tn_fail_to_open(path);
    if (!S_ISREG(about.st_mode))
        return tn_fail(TN_ERROR_DATA, "%s: %s", path,
                       S_ISDIR(about.st_mode) ? "is a folder, not a file" : "not a regular file");
    size_t size = (size_t)about.st_size;
    const char *data = size == 0 ? "" : mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return tn_fail_errno("%s: cannot map", path);
    *mapping = (tn_mapping){data, size, fd, about.st_mtim};
    fd = -1; /* NOLINT(clang-analyzer-deadcode.DeadStores): TN_CLOSED reads it */
    return TN_OK;
}

void tn_mapping_release(tn_mapping *mapping)
{
    if (mapping->size > 0)
        munmap((void *)mapping->data, mapping->size);
    if (mapping->data)
        close(mapping->fd);
    *mapping = (tn_mapping){0};
}

/* The kernel sets the time before it changes the bytes. */
tn_status tn_mapping_check(const tn_mapping *mapping, const char *path)
{
    struct stat now;
    if (!mapping->data || fstat(mapping->fd, &now) != 0 ||
        ((size_t)now.st_size == mapping->size && now.st_mtim.tv_sec == mapping->modified.tv_sec &&
         now.st_mtim.tv_nsec == mapping->modified.tv_nsec))
        return TN_OK;
    return tn_fail(TN_ERROR_DATA, "%s: " TN_CHANGED_IN_USE, path);
}

bool tn_claim(int fd, int folder, const char *name)
{
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return false;
    return tn_is_open_as(fd, folder, name);
}

tn_status tn_sync_folder(int folder, const char *path)
{
    TN_CLOSED int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Some file systems cannot sync a folder, and say so with EINVAL. */
    if (fd < 0 || (fsync(fd) != 0 && errno != EINVAL))
        return tn_fail_errno("%s: cannot sync", path);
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
