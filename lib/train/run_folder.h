/* The folder that holds a run: its files' names, its lock, and replacing what it holds.
 * lmpipe-run(5) describes it. */
#ifndef TRAIN_RUN_FOLDER_H
#define TRAIN_RUN_FOLDER_H

#include "base/bytes.h"

/* Starts as {0}. */
typedef struct tn_run_folder {
    char *path;
    char *best, *last, *final, *config, *log;
    char *spool;     /* a stream's shard directory */
    char *new_spool; /* where the next one is put together */
    char *lock;
    int lock_fd;
    bool is_locked, was_created;
    bool has_new_spool; /* set by whoever writes one */
} tn_run_folder;

/* Only makes the names. */
tn_status tn_run_folder_name(tn_run_folder *folder, const char *path) TN_CHECKED;

/* Creates the folder if need be, and keeps other processes out of it until it is released. */
tn_status tn_run_folder_lock(tn_run_folder *folder) TN_CHECKED;

/* Removes a new spool that was not adopted, and a folder that was created and never used. */
void tn_run_folder_release(tn_run_folder *folder);

/* Removes a shard directory, if it is there. It serves on the way out from a failure too, so it
 * sets errno and no message. */
bool tn_remove_spool(const char *path);

tn_status tn_run_folder_has_checkpoint(const tn_run_folder *folder, bool *has_one) TN_CHECKED;

/* Whether it has what a finished run leaves. */
bool tn_run_folder_has_results(const tn_run_folder *folder);

/* The name of the weights kept from a step, to be released with free(). */
tn_status tn_run_folder_step_path(const tn_run_folder *folder, uint64_t step,
                                  char **path) TN_CHECKED;

/* Removes the weights kept from after `step`, and of the others all but the latest `keep`. */
tn_status tn_run_folder_prune(const tn_run_folder *folder, uint64_t step, uint64_t keep) TN_CHECKED;

/* Whether the file is one of the checkpoints here, however its path is spelled. */
bool tn_run_folder_owns(const tn_run_folder *folder, const char *path);

/* The first change to what the folder held. Installs the config and any new spool. A new run
 * removes every checkpoint, and a resumed one only final.safetensors. */
tn_status tn_run_folder_take_over(const tn_run_folder *folder, tn_span config,
                                  bool is_resuming) TN_CHECKED;

#endif
