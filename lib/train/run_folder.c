/* The folder that holds a run. */
#include "train/run_folder.h"

#include "base/file.h"
#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define STEP_NAME "step-%08" PRIu64 ".safetensors"

tn_status tn_run_folder_name(tn_run_folder *folder, const char *path)
{
    folder->lock_fd = -1;
    int length = (int)strlen(path);
    while (length > 0 && path[length - 1] == '/')
        length--;
    TN_TRY(tn_format(&folder->path, "%.*s", length ? length : 1, path));
    TN_TRY(tn_format(&folder->best, "%.*s/best.safetensors", length, path));
    TN_TRY(tn_format(&folder->last, "%.*s/last.safetensors", length, path));
    TN_TRY(tn_format(&folder->final, "%.*s/final.safetensors", length, path));
    TN_TRY(tn_format(&folder->config, "%.*s/config", length, path));
    TN_TRY(tn_format(&folder->log, "%.*s/log.tsv", length, path));
    TN_TRY(tn_format(&folder->spool, "%.*s/spool", length, path));
    TN_TRY(tn_format(&folder->new_spool, "%.*s/spool.new", length, path));
    return tn_format(&folder->lock, "%.*s/.lock", length, path);
}

/* The lock is on a file, because a folder cannot be locked across NFS. It ends with the process,
 * however that ends. Where the file system has no locks, the run goes on without. */
tn_status tn_run_folder_lock(tn_run_folder *folder)
{
    folder->was_created = !tn_file_exists(folder->path);
    TN_TRY(tn_make_folders(folder->path));
    folder->lock_fd = open(folder->lock, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (folder->lock_fd < 0)
        return tn_fail_errno("%s: cannot write", folder->path);
    if (flock(folder->lock_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return tn_fail(TN_ERROR_SYSTEM,
                       "%s: in use by another train; wait, or use another `output`", folder->path);
    folder->is_locked = true;
    return TN_OK;
}

bool tn_remove_spool(const char *path)
{
    if (unlink(path) == 0) /* a link, whose target is not the run's to remove */
        return true;
    DIR *listing = opendir(path);
    if (!listing)
        return errno == ENOENT;
    for (const struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    return rmdir(path) == 0;
}

void tn_run_folder_release(tn_run_folder *folder)
{
    if (!folder->path)
        return;
    if (folder->has_new_spool)
        tn_remove_spool(folder->new_spool);
    if (folder->is_locked && folder->was_created && !tn_file_exists(folder->config)) {
        unlink(folder->lock);
        rmdir(folder->path);
    }
    tn_close_descriptor(&folder->lock_fd);
    char *names[] = {folder->path, folder->best,  folder->last,      folder->final, folder->config,
                     folder->log,  folder->spool, folder->new_spool, folder->lock};
    for (size_t i = 0; i < TN_COUNT(names); i++)
        free(names[i]);
}

tn_status tn_run_folder_step_path(const tn_run_folder *folder, uint64_t step, char **path)
{
    return tn_format(path, "%s/" STEP_NAME, folder->path, step);
}

/* Only a name that we would have written counts: nothing else of the user's is ever removed. */
static bool parse_step_name(const char *name, uint64_t *step)
{
    char ours[64];
    const char *dash = strchr(name, '-');
    *step = dash ? strtoull(dash + 1, NULL, 10) : 0;
    snprintf(ours, sizeof ours, STEP_NAME, *step);
    return strcmp(name, ours) == 0;
}

static int latest_first(const void *a, const void *b)
{
    uint64_t first = tn_load_u64(a);
    uint64_t second = tn_load_u64(b);
    return (first < second) - (first > second);
}

/* Appends each step whose weights are kept, as a uint64_t, the latest first. */
static tn_status list_steps(const tn_run_folder *folder, tn_buffer *steps)
{
    DIR *listing = opendir(folder->path);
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

tn_status tn_run_folder_has_checkpoint(const tn_run_folder *folder, bool *has_one)
{
    TN_SCOPED(tn_buffer) steps = {0};
    TN_TRY(list_steps(folder, &steps));
    *has_one = steps.size > 0 || tn_file_exists(folder->best) || tn_file_exists(folder->last) ||
               tn_file_exists(folder->final);
    return TN_OK;
}

bool tn_run_folder_has_results(const tn_run_folder *folder)
{
    return tn_file_exists(folder->final) && tn_file_exists(folder->best);
}

tn_status tn_run_folder_prune(const tn_run_folder *folder, uint64_t step, uint64_t keep)
{
    TN_SCOPED(tn_buffer) steps = {0};
    TN_TRY(list_steps(folder, &steps));
    for (size_t at = 0; at < steps.size; at += sizeof step) {
        uint64_t found = tn_load_u64(steps.data + at);
        if (found <= step && keep > 0) {
            keep--;
            continue;
        }
        TN_FREED char *path = NULL;
        TN_TRY(tn_run_folder_step_path(folder, found, &path));
        TN_TRY(tn_remove_file(path));
    }
    return TN_OK;
}

bool tn_run_folder_owns(const tn_run_folder *folder, const char *path)
{
    TN_FREED char *home = realpath(folder->path, NULL);
    TN_FREED char *file = realpath(path, NULL);
    if (!home || !file)
        return false;
    char *name = strrchr(file, '/');
    *name++ = '\0';
    uint64_t step;
    bool is_ours = parse_step_name(name, &step);
    const char *others[] = {folder->best, folder->last, folder->final};
    for (size_t i = 0; i < TN_COUNT(others); i++)
        is_ours |= strcmp(name, basename(others[i])) == 0;
    return is_ours && strcmp(*file ? file : "/", home) == 0;
}

/* In this order, a kill half-way leaves a run that can be resumed or one that starts afresh. */
static tn_status remove_checkpoints(const tn_run_folder *folder)
{
    TN_TRY(tn_remove_file(folder->final));
    TN_TRY(tn_remove_file(folder->last));
    TN_TRY(tn_remove_file(folder->best));
    return tn_run_folder_prune(folder, 0, 0);
}

/* An exchange never leaves the run without its data, but not every file system can make one. */
static tn_status adopt_spool(const tn_run_folder *folder)
{
    if (renameat2(AT_FDCWD, folder->new_spool, AT_FDCWD, folder->spool, RENAME_EXCHANGE) == 0)
        tn_remove_spool(folder->new_spool);
    else if (!tn_remove_spool(folder->spool) || rename(folder->new_spool, folder->spool) != 0)
        return tn_fail_errno("%s: cannot replace", folder->spool);
    return tn_sync_parent(folder->spool);
}

/* final.safetensors goes first: a run that is being made longer is no longer complete. */
tn_status tn_run_folder_take_over(const tn_run_folder *folder, tn_span config, bool is_resuming)
{
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(tn_output_create(folder->config, &output));
    TN_TRY(tn_output_write(output, config.data, config.size));
    TN_TRY(is_resuming ? tn_remove_file(folder->final) : remove_checkpoints(folder));
    if (folder->has_new_spool)
        TN_TRY(adopt_spool(folder));
    return tn_output_commit(output);
}
