/* The folder that holds a run.
 *
 * A new run writes into pending/ until its first save is whole, so the folder never has weights
 * without last.safetensors, and an older run stays as it is. The arrival of
 * pending/last.safetensors commits the new run: from then on, whoever holds the lock moves the
 * files up, that one last. Each step of this can be repeated, and best.safetensors is always there,
 * old or new. */
#include "train/run_folder.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK ".lock"
#define SPOOL "spool"
#define NEW_SPOOL "spool.new"
#define FINISHED "finished" /* the final weights of the run's earlier lengths */

static const char *const checkpoint_names[] = {TN_RUN_BEST, TN_RUN_LAST, TN_RUN_FINAL};

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool holds(int folder, const char *name)
{
    return faccessat(folder, name, F_OK, 0) == 0;
}

/* NULL on failure, with errno set. */
static DIR *open_listing(int parent, const char *name)
{
    int fd = open_folder(parent, name);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        tn_close_descriptor(&fd);
    return listing;
}

static tn_status name_results(tn_run_folder *folder, const char *path, int length)
{
    char **paths[] = {&folder->best, &folder->last, &folder->final, &folder->log};
    static const char *const names[] = {TN_RUN_BEST, TN_RUN_LAST, TN_RUN_FINAL, TN_RUN_LOG};
    for (size_t i = 0; i < TN_COUNT(names); i++) {
        free(TN_TAKE(*paths[i]));
        TN_TRY(tn_format(paths[i], "%.*s/%s", length, path, names[i]));
    }
    return TN_OK;
}

tn_status tn_run_folder_name(tn_run_folder *folder, const char *path)
{
    folder->fd = folder->lock_fd = folder->pending_fd = -1;
    int length = (int)strlen(path);
    while (length > 0 && path[length - 1] == '/')
        length--;
    TN_TRY(tn_format(&folder->path, "%.*s", length ? length : 1, path));
    TN_TRY(tn_format(&folder->config, "%.*s/" TN_RUN_CONFIG, length, path));
    TN_TRY(tn_format(&folder->full_config, "%.*s/" TN_RUN_FULL_CONFIG, length, path));
    TN_TRY(tn_format(&folder->spool, "%.*s/" SPOOL, length, path));
    TN_TRY(tn_format(&folder->new_spool, "%.*s/" NEW_SPOOL, length, path));
    return name_results(folder, path, length);
}

/* The lock is on a file, because a folder cannot be locked across NFS. It ends with the process,
 * however that ends. Where the file system has no locks, the run goes on without. */
tn_status tn_run_folder_lock(tn_run_folder *folder)
{
    folder->was_created = !tn_file_exists(folder->path);
    TN_TRY(tn_make_folders(folder->path));
    folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->fd >= 0)
        folder->lock_fd = openat(folder->fd, LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (folder->lock_fd < 0)
        return tn_fail_errno("%s: cannot write", folder->path);
    if (flock(folder->lock_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return tn_fail(TN_ERROR_SYSTEM,
                       "%s: in use by another train; wait, or use another `output`", folder->path);
    folder->is_locked = true;
    folder->pending_fd = open_folder(folder->fd, TN_RUN_PENDING);
    return tn_run_folder_take_over(folder);
}

tn_status tn_run_folder_check(const tn_run_folder *folder, bool *has_moved)
{
    *has_moved = folder->is_locked && !tn_is_open_as(folder->fd, AT_FDCWD, folder->path);
    if (*has_moved && !holds(folder->fd, LOCK))
        return tn_fail(TN_ERROR_SYSTEM, "%s: was removed during the run", folder->path);
    return TN_OK;
}

tn_status tn_run_folder_follow(tn_run_folder *folder)
{
    bool has_moved;
    TN_TRY(tn_run_folder_check(folder, &has_moved));
    if (!has_moved)
        return TN_OK;
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder->fd);
    if (readlink(link, path, sizeof path - 1) < 0 || !tn_is_open_as(folder->fd, AT_FDCWD, path)) {
        tn_warn("%s: was moved during the run, so this run's files are not there", folder->path);
        return TN_OK;
    }
    tn_warn("%s: was moved during the run, which is now in %s", folder->path, path);
    return name_results(folder, path, (int)strlen(path));
}

bool tn_remove_spool(int folder, const char *name)
{
    if (unlinkat(folder, name, 0) == 0) /* a link, whose target is not the run's to remove */
        return true;
    DIR *listing = open_listing(folder, name);
    if (!listing)
        return errno == ENOENT;
    int cause = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            unlinkat(dirfd(listing), entry->d_name, 0) != 0)
            cause = errno;
    closedir(listing);
    errno = cause;
    return cause == 0 && unlinkat(folder, name, AT_REMOVEDIR) == 0;
}

typedef struct step_name {
    char text[48];
} step_name;

static step_name name_of_step(uint64_t step)
{
    step_name name;
    snprintf(name.text, sizeof name.text, "step-%08" PRIu64 ".safetensors", step);
    return name;
}

tn_status tn_run_folder_step_path(const tn_run_folder *folder, uint64_t step, char **path)
{
    return tn_format(path, "%s/%s", folder->path, name_of_step(step).text);
}

/* Only a name that we would have written counts: nothing else of the user's is ever removed. */
static bool parse_step_name(const char *name, uint64_t *step)
{
    const char *dash = strchr(name, '-');
    *step = dash ? strtoull(dash + 1, NULL, 10) : 0;
    return strcmp(name, name_of_step(*step).text) == 0;
}

static int latest_first(const void *a, const void *b)
{
    uint64_t first = tn_load_u64(a);
    uint64_t second = tn_load_u64(b);
    return (first < second) - (first > second);
}

/* Appends each step whose weights `fd` holds, as a uint64_t, the latest first. If it is -1, none.
 */
static tn_status list_steps(const tn_run_folder *folder, int fd, tn_buffer *steps)
{
    if (fd < 0)
        return TN_OK;
    DIR *listing = open_listing(fd, ".");
    if (!listing)
        return tn_fail_errno("%s", folder->path);
    tn_status status = TN_OK;
    uint64_t step;
    for (const struct dirent *entry; status == TN_OK && (entry = readdir(listing));)
        if (parse_step_name(entry->d_name, &step))
            status = tn_buffer_append(steps, &step, sizeof step);
    closedir(listing);
    if (steps->size > 0)
        qsort(steps->data, steps->size / sizeof step, sizeof step, latest_first);
    return status;
}

static tn_status holds_checkpoint(const tn_run_folder *folder, int fd, bool *has_one)
{
    TN_SCOPED(tn_buffer) steps = {0};
    TN_CLOSED int finished = open_folder(fd, FINISHED);
    TN_TRY(list_steps(folder, fd, &steps));
    TN_TRY(list_steps(folder, finished, &steps));
    *has_one = steps.size > 0;
    for (size_t i = 0; i < TN_COUNT(checkpoint_names); i++)
        *has_one |= holds(fd, checkpoint_names[i]);
    return TN_OK;
}

/* By its path, since only the leader of a job has locked it. */
tn_status tn_run_folder_has_checkpoint(const tn_run_folder *folder, bool *has_one)
{
    TN_CLOSED int fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? tn_fail_errno("%s", folder->path) : holds_checkpoint(folder, fd, has_one);
}

bool tn_run_folder_has_results(const tn_run_folder *folder)
{
    return tn_file_exists(folder->final) && tn_file_exists(folder->best);
}

bool tn_run_folder_owns(const tn_run_folder *folder, const char *path)
{
    if (tn_is_same_file(path, folder->best) || tn_is_same_file(path, folder->last))
        return true;
    TN_FREED char *home = realpath(folder->path, NULL);
    TN_FREED char *file = realpath(path, NULL);
    if (!home || !file)
        return false;
    char *name = strrchr(file, '/');
    *name++ = '\0';
    uint64_t step;
    bool is_step = parse_step_name(name, &step);
    char *inner = strrchr(file, '/');
    if (strcmp(file, home) != 0 && inner &&
        (strcmp(inner + 1, FINISHED) == 0 || strcmp(inner + 1, TN_RUN_PENDING) == 0))
        *inner = '\0';
    bool is_checkpoint =
        is_step || strcmp(name, TN_RUN_FINAL) == 0 || strcmp(name, TN_RUN_BEST) == 0;
    return is_checkpoint && strcmp(*file ? file : "/", home) == 0;
}

tn_status tn_run_folder_earlier_end(const tn_run_folder *folder, uint64_t *step)
{
    TN_SCOPED(tn_buffer) steps = {0};
    TN_CLOSED int finished = open_folder(folder->fd, FINISHED);
    TN_TRY(list_steps(folder, finished, &steps));
    *step = steps.size > 0 ? tn_load_u64(steps.data) : 0;
    return TN_OK;
}

tn_location tn_run_folder_place(const tn_run_folder *folder, const char *path)
{
    bool is_pending = path == folder->log ? folder->log_is_pending : folder->is_pending;
    if (is_pending)
        return (tn_location){folder->pending_fd, basename(path), path, "../" TN_RUN_BEST};
    return (tn_location){folder->fd, basename(path), path, TN_RUN_BEST};
}

static tn_status remove_file(const tn_run_folder *folder, int fd, const char *name)
{
    if (unlinkat(fd, name, 0) == 0)
        return tn_sync_folder(fd, folder->path);
    return errno == ENOENT ? TN_OK : tn_fail_errno("%s/%s: cannot remove", folder->path, name);
}

static tn_status prune(const tn_run_folder *folder, int fd, uint64_t step, uint64_t keep)
{
    TN_SCOPED(tn_buffer) steps = {0};
    TN_TRY(list_steps(folder, fd, &steps));
    for (size_t at = 0; at < steps.size; at += sizeof step) {
        uint64_t found = tn_load_u64(steps.data + at);
        if (found <= step && keep > 0)
            keep--;
        else
            TN_TRY(remove_file(folder, fd, name_of_step(found).text));
    }
    return TN_OK;
}

tn_status tn_run_folder_prune(const tn_run_folder *folder, uint64_t step, uint64_t keep)
{
    return prune(folder, folder->is_pending ? folder->pending_fd : folder->fd, step, keep);
}

static bool is_pending_name(const char *name)
{
    static const char *const names[] = {TN_RUN_LOG, TN_RUN_CONFIG, TN_RUN_FULL_CONFIG};
    uint64_t step;
    const char *suffix = strrchr(name, '.');
    bool is_ours = parse_step_name(name, &step) || (suffix && strcmp(suffix, ".partial") == 0);
    for (size_t i = 0; i < TN_COUNT(names); i++)
        is_ours |= strcmp(name, names[i]) == 0;
    return is_ours;
}

/* Clears away a run that never saved, all but its best: only other weights may replace that. */
static void clear_pending(const tn_run_folder *folder)
{
    tn_remove_spool(folder->pending_fd, SPOOL);
    DIR *listing = open_listing(folder->pending_fd, ".");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (is_pending_name(entry->d_name))
            unlinkat(folder->pending_fd, entry->d_name, 0);
    closedir(listing);
}

/* An exchange never leaves the run without its data, but not every file system can make one. */
static tn_status move_spool(const tn_run_folder *folder, int from, const char *name, int to)
{
    struct stat about;
    if (fstatat(from, name, &about, AT_SYMLINK_NOFOLLOW) != 0)
        return TN_OK;
    /* After an exchange out of pending/, a repeated take-over would bring the old one back. */
    if (from == to && renameat2(from, name, to, SPOOL, RENAME_EXCHANGE) == 0)
        tn_remove_spool(from, name);
    else if (!tn_remove_spool(to, SPOOL) || renameat(from, name, to, SPOOL) != 0)
        return tn_fail_errno("%s: cannot replace", folder->spool);
    return tn_sync_folder(to, folder->spool);
}

/* Writes the config, and puts any new spool beside it. */
static tn_status install(const tn_run_folder *folder, int fd, const char *name, tn_span config)
{
    TN_FREED char *path = NULL;
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(tn_format(&path, "%s/%s", folder->path, name));
    TN_TRY(tn_output_create_at((tn_location){fd, name, path}, &output));
    TN_TRY(tn_output_write(output, config.data, config.size));
    if (folder->has_new_spool)
        TN_TRY(move_spool(folder, folder->fd, NEW_SPOOL, fd));
    return tn_output_commit(output);
}

static tn_status make_folder(const tn_run_folder *folder, const char *name, int *fd)
{
    if (mkdirat(folder->fd, name, 0777) == 0 || errno == EEXIST)
        *fd = open_folder(folder->fd, name);
    if (*fd < 0)
        return tn_fail_errno("%s/%s: cannot create the folder", folder->path, name);
    return tn_sync_folder(folder->fd, folder->path);
}

tn_status tn_run_folder_start(tn_run_folder *folder, const char *config_name, tn_span config)
{
    TN_TRY(holds_checkpoint(folder, folder->fd, &folder->log_is_pending));
    if (folder->pending_fd < 0)
        TN_TRY(make_folder(folder, TN_RUN_PENDING, &folder->pending_fd));
    folder->is_pending = true;
    folder->keeps_pending = holds(folder->pending_fd, TN_RUN_BEST);
    clear_pending(folder);
    return install(folder, tn_run_folder_place(folder, folder->log).folder, config_name, config);
}

/* final.safetensors goes first: a run that is being made longer is no longer complete. */
tn_status tn_run_folder_resume(tn_run_folder *folder, const char *config_name, tn_span config,
                               uint64_t step)
{
    if (holds(folder->fd, TN_RUN_FINAL)) {
        TN_CLOSED int finished = -1;
        TN_TRY(make_folder(folder, FINISHED, &finished));
        if (renameat(folder->fd, TN_RUN_FINAL, finished, name_of_step(step).text) != 0)
            return tn_fail_errno("%s: cannot move", folder->final);
        TN_TRY(tn_sync_folder(finished, folder->path));
        /* A rename between two links to one file leaves both. */
        TN_TRY(remove_file(folder, folder->fd, TN_RUN_FINAL));
    }
    TN_TRY(install(folder, folder->fd, config_name, config));
    return prune(folder, folder->fd, step, UINT64_MAX);
}

static tn_status move_up(const tn_run_folder *folder, const char *path)
{
    const char *name = basename(path);
    return tn_move_file(folder->pending_fd, name, (tn_location){folder->fd, name, path});
}

/* The log goes last, so for as long as it is pending, the folder's steps are the old run's. */
static tn_status replace_old_run(const tn_run_folder *folder)
{
    TN_CLOSED int finished = open_folder(folder->fd, FINISHED);
    TN_TRY(remove_file(folder, folder->fd, TN_RUN_FINAL));
    TN_TRY(prune(folder, folder->fd, 0, 0));
    TN_TRY(prune(folder, finished, 0, 0));
    unlinkat(folder->fd, FINISHED, AT_REMOVEDIR);
    TN_TRY(move_spool(folder, folder->pending_fd, SPOOL, folder->fd));
    TN_TRY(move_up(folder, folder->config));
    TN_TRY(move_up(folder, folder->full_config));
    return move_up(folder, folder->log);
}

static tn_status move_steps_up(const tn_run_folder *folder)
{
    TN_SCOPED(tn_buffer) steps = {0};
    TN_TRY(list_steps(folder, folder->pending_fd, &steps));
    for (size_t at = 0; at < steps.size; at += sizeof(uint64_t)) {
        TN_FREED char *path = NULL;
        TN_TRY(tn_run_folder_step_path(folder, tn_load_u64(steps.data + at), &path));
        TN_TRY(move_up(folder, path));
    }
    return TN_OK;
}

tn_status tn_run_folder_take_over(tn_run_folder *folder)
{
    if (folder->pending_fd < 0 || !holds(folder->pending_fd, TN_RUN_LAST))
        return TN_OK;
    TN_TRY(move_up(folder, folder->best));
    if (holds(folder->pending_fd, TN_RUN_LOG))
        TN_TRY(replace_old_run(folder));
    TN_TRY(move_steps_up(folder));
    TN_TRY(move_up(folder, folder->last));
    clear_pending(folder);
    unlinkat(folder->fd, TN_RUN_PENDING, AT_REMOVEDIR);
    close(folder->pending_fd);
    folder->pending_fd = -1;
    folder->is_pending = folder->log_is_pending = false;
    return TN_OK;
}

static void clear_unused(const tn_run_folder *folder)
{
    if (folder->has_new_spool)
        tn_remove_spool(folder->fd, NEW_SPOOL);
    if (folder->is_pending && !holds(folder->pending_fd, TN_RUN_LAST)) {
        clear_pending(folder);
        if (!folder->keeps_pending)
            unlinkat(folder->pending_fd, TN_RUN_BEST, 0);
        unlinkat(folder->fd, TN_RUN_PENDING, AT_REMOVEDIR);
    }
    if (folder->was_created && !holds(folder->fd, TN_RUN_CONFIG)) {
        unlinkat(folder->fd, LOCK, 0);
        if (tn_is_open_as(folder->fd, AT_FDCWD, folder->path))
            rmdir(folder->path);
    }
}

void tn_run_folder_release(tn_run_folder *folder)
{
    if (!folder->path)
        return;
    if (folder->is_locked)
        clear_unused(folder);
    tn_close_descriptor(&folder->pending_fd);
    tn_close_descriptor(&folder->lock_fd);
    tn_close_descriptor(&folder->fd);
    char *names[] = {folder->path,  folder->best,   folder->last,
                     folder->final, folder->config, folder->full_config,
                     folder->log,   folder->spool,  folder->new_spool};
    for (size_t i = 0; i < TN_COUNT(names); i++)
        free(names[i]);
}
