/* Putting a new shard directory in the place of an old one.
 *
 * The files are written to PATH.partial/new, which at the end changes places with PATH in one
 * system call. PATH.partial itself never moves, so its lock keeps a second writer out until the old
 * files are gone too, and the next writer knows what to do with all that a killed one left.
 *
 * A file system that cannot exchange names (NFS) gets two renames, by way of PATH.partial/old.
 * If the writer dies between them, the next one first puts the old directory back.
 *
 * Nothing is removed recursively: only regular files that have our names and start as ours do. */
#include "data/shard_folder.h"

#include "base/file.h"
#include "base/memory.h"
#include "data/shard_column.h"
#include "data/shard_writer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct shard_folder {
    char *name;         /* as the user spelled it, less any last slashes */
    char *path;         /* with links followed */
    char *partial_path; /* PATH.partial */
    int partial, fresh; /* descriptors of that, and of `new` in it */
    int parent;         /* of the folder that holds both, which may be moved while we work */
    bool locked;
};

static void close_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

#define CLOSED_LISTING __attribute__((cleanup(close_listing)))

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static DIR *open_listing(int parent, const char *name)
{
    int fd = open_folder(parent, name);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        tn_close_descriptor(&fd);
    return listing;
}

static const char *next_name(DIR *listing)
{
    for (struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

/* A file that a crash or a full disk left empty counts as ours. */
static bool is_ours(int folder, const char *name)
{
    struct stat about;
    if ((strcmp(name, SHARD_MANIFEST) != 0 && !column_is_file_name(name)) ||
        fstatat(folder, name, &about, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(about.st_mode))
        return false;
    char magic[SHARD_MAGIC_SIZE];
    TN_CLOSED int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, magic, sizeof magic);
    return got >= 0 && memcmp(magic, SHARD_MAGIC, (size_t)got) == 0;
}

/* Removes our files from a folder, and the folder if that empties it. */
static void remove_ours(int parent, const char *name)
{
    CLOSED_LISTING DIR *listing = open_listing(parent, name);
    if (!listing)
        return;
    for (const char *file; (file = next_name(listing));)
        if (is_ours(dirfd(listing), file))
            unlinkat(dirfd(listing), file, 0);
    unlinkat(parent, name, AT_REMOVEDIR);
}

/* Fails unless the destination is absent, or holds our files alone. */
static tn_status check_contents(const shard_folder *folder, int parent, const char *name)
{
    CLOSED_LISTING DIR *listing = open_listing(parent, name);
    if (!listing)
        return errno == ENOENT ? TN_OK : tn_fail_errno("%s", folder->name);
    for (const char *file; (file = next_name(listing));)
        if (!is_ours(dirfd(listing), file))
            return tn_fail(TN_ERROR_SYSTEM,
                           "%s: will not replace a folder that holds '%s', which is not a shard "
                           "file; move that, or choose another folder with `output`",
                           folder->name, file);
    return TN_OK;
}

static bool is_mount_point(const char *path)
{
    struct statx about;
    return statx(AT_FDCWD, path, 0, 0, &about) == 0 &&
           (about.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* Some folders cannot be replaced; and replacing the current one would strand the user's shell. */
static tn_status check_movable(const shard_folder *folder)
{
    bool is_current = tn_is_same_file(folder->path, ".");
    if (is_current || is_mount_point(folder->path))
        return tn_fail(
            TN_ERROR_SYSTEM,
            "%s: is %s, which cannot be replaced; name a folder inside it, as in `output` "
            "%s/shards",
            folder->name, is_current ? "the current folder" : "a mount point", folder->name);
    if (access(folder->path, W_OK) != 0)
        return tn_fail_errno("%s: cannot replace", folder->name);
    return TN_OK;
}

/* Works out the names, and whether the destination may be replaced. Changes nothing on disk. */
static tn_status survey(const char *path, shard_folder **result)
{
    if (!*path)
        return tn_fail(TN_ERROR_ARGUMENT, "the name of the shard directory is empty");
    TN_OWNED(shard_folder) *folder = NULL;
    TN_TRY(TN_ALLOC(folder, 1));
    folder->parent = folder->partial = folder->fresh = -1;
    TN_TRY(tn_format(&folder->name, "%s", path));
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        folder->name[end - 1] = '\0';

    struct stat about;
    if (lstat(folder->name, &about) != 0) {
        const char *last = strrchr(folder->name, '/');
        if (errno != ENOENT || (last && (strcmp(last, "/.") == 0 || strcmp(last, "/..") == 0)))
            return tn_fail_errno("%s", folder->name);
        TN_TRY(tn_format(&folder->path, "%s", folder->name));
    } else {
        folder->path = realpath(folder->name, NULL);
        if (!folder->path || stat(folder->path, &about) != 0)
            return tn_fail_errno("%s: cannot follow the link", folder->name);
        if (!S_ISDIR(about.st_mode))
            return tn_fail(TN_ERROR_SYSTEM, "%s: exists, and is not a folder", folder->name);
        TN_TRY(check_movable(folder));
        TN_TRY(check_contents(folder, AT_FDCWD, folder->path));
    }
    TN_TRY(tn_format(&folder->partial_path, "%s.partial", folder->path));
    *result = TN_TAKE(folder);
    return TN_OK;
}

tn_status tn_shards_check_destination(const char *path)
{
    TN_OWNED(shard_folder) *folder = NULL;
    return survey(path, &folder);
}

static tn_status lock_partial(shard_folder *folder)
{
    const char *name = last_name(folder->partial_path);
    if (mkdirat(folder->parent, name, 0777) != 0 && errno != EEXIST)
        return tn_fail_errno("%s: cannot create", folder->name);
    folder->partial = open_folder(folder->parent, name);
    if (folder->partial < 0)
        return tn_fail_errno("%s", folder->partial_path);
    if (!tn_claim(folder->partial, folder->parent, name))
        return tn_fail(TN_ERROR_SYSTEM, "%s: another process is writing it", folder->name);
    folder->locked = true;
    return TN_OK;
}

static void clear_partial(const shard_folder *folder)
{
    /* `old` is the only copy if PATH is absent. A rename never replaces a folder that has files. */
    const char *name = last_name(folder->path);
    if (renameat(folder->partial, "old", folder->parent, name) == 0 ||
        faccessat(folder->parent, name, F_OK, 0) == 0)
        remove_ours(folder->partial, "old");
    remove_ours(folder->partial, "new");
}

/* A folder that the user has named PATH.partial is not ours to work in. */
static tn_status check_partial(const shard_folder *folder)
{
    CLOSED_LISTING DIR *listing = open_listing(folder->partial, ".");
    if (!listing)
        return tn_fail_errno("%s", folder->partial_path);
    for (const char *name; (name = next_name(listing));)
        if (strcmp(name, "new") != 0 && strcmp(name, "old") != 0)
            return tn_fail(TN_ERROR_SYSTEM,
                           "%s: is needed for the work, but holds '%s'; move it, or choose another "
                           "folder with `output`",
                           folder->partial_path, name);
    return TN_OK;
}

tn_status shard_folder_create(const char *path, shard_folder **result)
{
    TN_OWNED(shard_folder) *folder = NULL;
    TN_FREED char *parent = NULL;
    TN_TRY(survey(path, &folder));
    TN_TRY(tn_format(&parent, "%s", folder->path));
    const char *parent_path = dirname(parent);
    TN_TRY(tn_make_folders(parent_path));
    folder->parent = open(parent_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder->parent < 0)
        return tn_fail_errno("%s", parent_path);
    TN_TRY(lock_partial(folder));
    TN_TRY(check_partial(folder));
    clear_partial(folder);
    if (mkdirat(folder->partial, "new", 0777) != 0)
        return tn_fail_errno("%s/new: cannot create", folder->partial_path);
    folder->fresh = open_folder(folder->partial, "new");
    if (folder->fresh < 0)
        return tn_fail_errno("%s/new", folder->partial_path);
    /* A private folder is private from the start. */
    tn_inherit_access(folder->fresh, folder->parent, last_name(folder->path), S_IRWXU);
    *result = TN_TAKE(folder);
    return TN_OK;
}

int shard_folder_descriptor(const shard_folder *folder)
{
    return folder->fresh;
}

const char *shard_folder_name(const shard_folder *folder)
{
    return folder->name;
}

tn_status shard_folder_scratch(const shard_folder *folder, int *fd)
{
    /* It borrows a name of ours, so that it is reclaimed if we are killed before the unlink. */
    *fd = openat(folder->fresh, SHARD_MANIFEST, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (*fd < 0 || unlinkat(folder->fresh, SHARD_MANIFEST, 0) != 0)
        return tn_fail_errno("%s: cannot create a scratch file", folder->name);
    return TN_OK;
}

/* A file that has no namesake in the old directory is given the access of the old manifest. */
static tn_status inherit_access(const shard_folder *folder)
{
    TN_CLOSED int old = open_folder(folder->parent, last_name(folder->path));
    if (old < 0)
        return TN_OK;
    CLOSED_LISTING DIR *listing = open_listing(folder->fresh, ".");
    if (!listing)
        return tn_fail_errno("%s/new", folder->partial_path);
    for (const char *name; (name = next_name(listing));) {
        TN_CLOSED int fd = openat(folder->fresh, name, O_RDONLY | O_CLOEXEC);
        if (!tn_inherit_access(fd, old, name, 0))
            tn_inherit_access(fd, old, SHARD_MANIFEST, 0);
    }
    return TN_OK;
}

static bool move_into_place(const shard_folder *folder)
{
    const char *name = last_name(folder->path);
    if (renameat2(folder->partial, "new", folder->parent, name, RENAME_EXCHANGE) == 0)
        return true;
    if (renameat(folder->parent, name, folder->partial, "old") != 0 && errno != ENOENT)
        return false;
    return renameat(folder->partial, "new", folder->parent, name) == 0;
}

tn_status shard_folder_commit(shard_folder *folder)
{
    TN_TRY(tn_sync_folder(folder->fresh, folder->name));
    /* The work may have taken hours, in which a file was put there. */
    TN_TRY(check_contents(folder, folder->parent, last_name(folder->path)));
    TN_TRY(inherit_access(folder));
    if (!move_into_place(folder))
        return tn_fail_errno("%s: cannot replace", folder->name);
    return tn_sync_folder(folder->parent, folder->name);
}

void shard_folder_free(shard_folder *folder)
{
    if (!folder)
        return;
    if (folder->fresh >= 0)
        clear_partial(folder);
    if (folder->locked)
        unlinkat(folder->parent, last_name(folder->partial_path), AT_REMOVEDIR);
    tn_close_descriptor(&folder->parent);
    tn_close_descriptor(&folder->fresh);
    tn_close_descriptor(&folder->partial);
    free(folder->name);
    free(folder->path);
    free(folder->partial_path);
    free(folder);
}
