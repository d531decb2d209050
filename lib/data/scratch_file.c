/* Temporary files without names. */
#include "data/scratch_file.h"

#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

const char *tn_temporary_folder(void)
{
    const char *path = secure_getenv("TMPDIR");
    return path && *path ? path : "/tmp";
}

static const char *place_of(const scratch_file *file)
{
    return file->folder ? shard_folder_name(file->folder) : tn_temporary_folder();
}

/* Not every file system has O_TMPFILE, so the file has a name for a moment. Signals wait. */
static tn_status create_temporary(int *fd)
{
    TN_FREED char *path = NULL;
    TN_TRY(tn_format(&path, "%s/shard-XXXXXX", tn_temporary_folder()));
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd >= 0)
        unlink(path);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return *fd >= 0
               ? TN_OK
               : tn_fail_errno("TMPDIR: %s: cannot create a scratch file", tn_temporary_folder());
}

tn_status scratch_file_append(scratch_file *file, const void *data, size_t size)
{
    if (!file->is_open)
        TN_TRY(file->folder ? shard_folder_scratch(file->folder, &file->fd)
                            : create_temporary(&file->fd));
    file->is_open = true;
    file->size += size;
    if (file->folder)
        return tn_write_fully(file->fd, place_of(file), data, size);
    TN_TRY_AT(tn_write_fully(file->fd, place_of(file), data, size), "TMPDIR");
    return TN_OK;
}

tn_status scratch_file_read(const scratch_file *file, uint64_t offset, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return tn_fail(TN_ERROR_SYSTEM, "%s: the scratch file is cut short", place_of(file));
        if (count < 0 && errno != EINTR)
            return tn_fail_errno("%s: cannot read the scratch file", place_of(file));
        done += count > 0 ? (size_t)count : 0;
    }
    return TN_OK;
}

void scratch_file_release(scratch_file *file)
{
    if (file->is_open)
        close(file->fd);
    *file = (scratch_file){file->folder};
}
