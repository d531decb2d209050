/* Putting a new shard directory in the place of an old one, whole, and harming nothing else. */
#ifndef DATA_SHARD_FOLDER_H
#define DATA_SHARD_FOLDER_H

#include "base/error.h"

/* A directory being written beside its name. Freeing it uncommitted removes it. */
typedef struct shard_folder shard_folder;

tn_status shard_folder_create(const char *path, shard_folder **folder) TN_CHECKED;
/* Where the new files go, and the name they will be under, for messages. */
int shard_folder_descriptor(const shard_folder *folder);
const char *shard_folder_name(const shard_folder *folder);
/* A file on the same disk that has no name, open for reading and writing. */
tn_status shard_folder_scratch(const shard_folder *folder, int *fd) TN_CHECKED;
tn_status shard_folder_commit(shard_folder *folder) TN_CHECKED;
void shard_folder_free(shard_folder *folder);
TN_OWNABLE(shard_folder);

#endif
