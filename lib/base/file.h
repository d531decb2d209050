/* Files and folders: whole reads and writes, mapping, and replacing a file without tearing it. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/bytes.h"

#include <time.h>

/* All three follow links, and are false for a path that cannot be reached. */
bool tn_file_exists(const char *path);
bool tn_is_folder(const char *path);
bool tn_is_same_file(const char *path, const char *other_path);
/* True also for a link that leads nowhere. */
bool tn_name_exists(const char *path);

/* Reports errno after a failed open(2), or that `path` is a link that leads nowhere. */
tn_status tn_fail_to_open(const char *path);

/* Whether `name` in the open folder still leads to the open file. */
bool tn_is_open_as(int fd, int folder, const char *name);

/* Both retry after signals and partial transfers. `name` is for messages. A read gives fewer than
 * `size` bytes only at the end of the file. */
tn_status tn_read_fully(int fd, const char *name, void *data, size_t size, size_t *got) TN_CHECKED;
tn_status tn_write_fully(int fd, const char *name, const void *data, size_t size) TN_CHECKED;

/* TN_CLOSED int fd = open(...); closes it at the end of the scope. For descriptors only read. */
#define TN_CLOSED __attribute__((cleanup(tn_close_descriptor)))
void tn_close_descriptor(const int *fd);

/* A regular file, mapped for reading. */
typedef struct tn_mapping {
    const char *data;
    size_t size;
    int fd;
    struct timespec modified;
} tn_mapping;

tn_status tn_mapping_open(tn_mapping *mapping, const char *path) TN_CHECKED;
void tn_mapping_release(tn_mapping *mapping);

/* A mapping shows what is written to its file later, as by cp(1). This fails if that has happened,
 * so it comes between reading the mapping and trusting the result. Reading a part that was cut off
 * raises SIGBUS. A file that was replaced by a rename, as ours are, has not changed. */
tn_status tn_mapping_check(const tn_mapping *mapping, const char *path) TN_CHECKED;
#define TN_CHANGED_IN_USE "changed while in use; replace a model with mv, not cp, and run again"

/* Locks the file or folder that was just opened as `name` in `folder`. False if another process has
 * the lock, or finished with it and moved it away. Where the file system has no locks, it is ours.
 */
bool tn_claim(int fd, int folder, const char *name);

/* A file in an open folder, or in AT_FDCWD. `path` is for messages. If the file is new, it gets the
 * access of `like` in that folder, unless that is NULL or not there. */
typedef struct tn_location {
    int folder;
    const char *name, *path, *like;
} tn_location;

/* A file being written beside its name, as PATH.partial. Committing syncs it and renames it into
 * place; freeing it uncommitted removes it. Either way PATH is only ever the old file or the new,
 * and the next write to PATH takes over what a killed process left. A second process writing the
 * same PATH at the same time is refused. If PATH is a symbolic link, all this is done to its
 * target. The new file has the mode of the old, and if possible its owner. */
typedef struct tn_output tn_output;

tn_status tn_output_create(const char *path, tn_output **output) TN_CHECKED;
tn_status tn_output_create_at(tn_location file, tn_output **output) TN_CHECKED;
tn_status tn_output_write(tn_output *output, const void *data, size_t size) TN_CHECKED;
tn_status tn_output_commit(tn_output *output) TN_CHECKED;
void tn_output_free(tn_output *output);
TN_OWNABLE(tn_output);

/* Creates, writes and commits in one call. */
tn_status tn_write_file(const char *path, const void *data, size_t size) TN_CHECKED;

/* Replaces `to`, as a commit does, by a file that is already written and synced. It is copied only
 * if a link leads to another file system. A source that is not there is no error. */
tn_status tn_move_file(int folder, const char *name, tn_location to) TN_CHECKED;

/* Makes `to` a hard link to a file that is already synced. False if it has to be written instead,
 * as when that name is taken, or the file system cannot link the two. */
bool tn_link_file(tn_location from, tn_location to);

/* Gives an open file the mode of `name` in `folder`, with `more_mode` added, and if possible its
 * owner and group. False if there is no such file. */
bool tn_inherit_access(int fd, int folder, const char *name, unsigned more_mode);

/* Makes the latest changes to an open folder survive a power cut. `path` is for messages. */
tn_status tn_sync_folder(int folder, const char *path) TN_CHECKED;

/* Creates a folder and any missing parents. An existing folder is no error. */
tn_status tn_make_folders(const char *path) TN_CHECKED;

#endif
