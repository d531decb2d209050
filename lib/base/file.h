/* Files and folders: whole reads and writes, mapping, and replacing a file without tearing it. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/bytes.h"

/* All three follow links, and are false for a path that cannot be reached. */
bool tn_file_exists(const char *path);
bool tn_is_folder(const char *path);
bool tn_is_same_file(const char *path, const char *other_path);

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
} tn_mapping;

tn_status tn_mapping_open(tn_mapping *mapping, const char *path) TN_CHECKED;
void tn_mapping_release(tn_mapping *mapping);

/* Locks the file or folder that was just opened as `path`. False if another process has the lock,
 * or finished with it and moved it away. Where the file system has no locks, it is ours. */
bool tn_claim(int fd, const char *path);

/* A file being written beside its name, as PATH.partial. Committing syncs it and renames it into
 * place; freeing it uncommitted removes it. Either way PATH is only ever the old file or the new,
 * and the next write to PATH takes over what a killed process left. A second process writing the
 * same PATH at the same time is refused. */
typedef struct tn_output tn_output;

tn_status tn_output_create(const char *path, tn_output **output) TN_CHECKED;
tn_status tn_output_write(tn_output *output, const void *data, size_t size) TN_CHECKED;
tn_status tn_output_commit(tn_output *output) TN_CHECKED;
void tn_output_free(tn_output *output);
TN_OWNABLE(tn_output);

/* Creates, writes and commits in one call. */
tn_status tn_write_file(const char *path, const void *data, size_t size) TN_CHECKED;

/* A file that is not there is no error. */
tn_status tn_remove_file(const char *path) TN_CHECKED;

/* Makes the latest changes to the folder that holds `path` survive a power cut. */
tn_status tn_sync_parent(const char *path) TN_CHECKED;

/* Creates a folder and any missing parents. An existing folder is no error. */
tn_status tn_make_folders(const char *path) TN_CHECKED;

#endif
