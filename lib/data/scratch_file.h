/* A temporary file that has no name, and so is gone however the process ends. */
#ifndef DATA_SCRATCH_FILE_H
#define DATA_SCRATCH_FILE_H

#include "data/shard_folder.h"

#include <stdbool.h>
#include <stdint.h>

/* TMPDIR, or else /tmp. */
const char *tn_temporary_folder(void);

/* Starts as {folder}, and is created by the first write. */
typedef struct scratch_file {
    const shard_folder *folder; /* on whose disk it is; NULL for TMPDIR's */
    int fd;
    bool is_open;
    uint64_t size;
} scratch_file;

tn_status scratch_file_append(scratch_file *file, const void *data, size_t size) TN_CHECKED;
tn_status scratch_file_read(const scratch_file *file, uint64_t offset, void *data,
                            size_t size) TN_CHECKED;
/* Leaves it as it started. */
void scratch_file_release(scratch_file *file);

#endif
