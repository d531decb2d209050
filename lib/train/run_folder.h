/* The folder that holds a run: its files' names, its lock, and replacing what it holds.
 * lmpipe-run(5) describes it.
 *
 * Once locked, it is written only through its descriptor, so it may be moved at any time. */
#ifndef TRAIN_RUN_FOLDER_H
#define TRAIN_RUN_FOLDER_H

#include "base/file.h"

#define TN_RUN_BEST "best.safetensors"
#define TN_RUN_LAST "last.safetensors"
#define TN_RUN_FINAL "final.safetensors"
#define TN_RUN_LOG "log.tsv"
#define TN_RUN_CONFIG "config"
#define TN_RUN_FULL_CONFIG "config.full" /* ours, beside a config that was written by hand */
#define TN_RUN_PENDING "pending"         /* a new run's files, until its first save is whole */

/* Starts as {0}. */
typedef struct tn_run_folder {
    /* Paths, for messages and for reading. */
    char *path;
    char *best, *last, *final, *config, *full_config, *log;
    char *spool;     /* a stream's shard directory */
    char *new_spool; /* where the next one is put together */

    int fd, lock_fd, pending_fd; /* -1 unless open */
    bool is_locked, was_created;
    bool is_pending;     /* checkpoints go to pending_fd */
    bool log_is_pending; /* and so does the log, since the folder holds an older run */
    bool keeps_pending;  /* its best is a trained model, and so outlives a failure */
    bool has_new_spool;  /* set by whoever writes one */
} tn_run_folder;

/* Only makes the names. */
tn_status tn_run_folder_name(tn_run_folder *folder, const char *path) TN_CHECKED;

/* Creates the folder if need be, and keeps other processes out of it until it is released.
 * Completes a take-over that was interrupted. */
tn_status tn_run_folder_lock(tn_run_folder *folder) TN_CHECKED;

/* Removes what never took over, and a folder that was created and never used. */
void tn_run_folder_release(tn_run_folder *folder);

/* Sets *has_moved if the path no longer leads to the locked folder. Fails if that was removed. */
tn_status tn_run_folder_check(const tn_run_folder *folder, bool *has_moved) TN_CHECKED;

/* If the folder has moved, warns, and changes the paths of its checkpoints and log. */
tn_status tn_run_folder_follow(tn_run_folder *folder) TN_CHECKED;

/* Removes a shard directory, if it is there. It serves on the way out from a failure too, so it
 * sets errno and no message. */
bool tn_remove_spool(int folder, const char *name);

tn_status tn_run_folder_has_checkpoint(const tn_run_folder *folder, bool *has_one) TN_CHECKED;

/* Whether it has what a finished run leaves. */
bool tn_run_folder_has_results(const tn_run_folder *folder);

/* Whether the file is one of the checkpoints here, however its path is spelled. */
bool tn_run_folder_owns(const tn_run_folder *folder, const char *path);

/* The step at which the run had finished before it was last made longer, or 0. */
tn_status tn_run_folder_earlier_end(const tn_run_folder *folder, uint64_t *step) TN_CHECKED;

/* Where the checkpoint or the log of that path is to be written now. */
tn_location tn_run_folder_place(const tn_run_folder *folder, const char *path);

/* The name of the weights kept from a step, to be released with free(). */
tn_status tn_run_folder_step_path(const tn_run_folder *folder, uint64_t step,
                                  char **path) TN_CHECKED;

/* Removes this run's weights from after `step`, and of the others all but the latest `keep`. */
tn_status tn_run_folder_prune(const tn_run_folder *folder, uint64_t step, uint64_t keep) TN_CHECKED;

/* One of these comes before the first step, and writes the config under that name. A new run's
 * files are pending. A run that is resumed at `step` sets aside its final weights, if it has any.
 */
tn_status tn_run_folder_start(tn_run_folder *folder, const char *config_name,
                              tn_span config) TN_CHECKED;
tn_status tn_run_folder_resume(tn_run_folder *folder, const char *config_name, tn_span config,
                               uint64_t step) TN_CHECKED;

/* Once a new run has saved last.safetensors, puts its files in the place of the old run's. Nothing
 * else removes or replaces another run's weights. */
tn_status tn_run_folder_take_over(tn_run_folder *folder) TN_CHECKED;

#endif
