/* Training a model into a run folder, as train(1) does. See tn_trainer_create(3). */
#ifndef TENSOR_TRAINER_H
#define TENSOR_TRAINER_H

#include <tensor/settings.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_trainer tn_trainer;

/* Create it, give it any settings with tn_set, open it, and run it once. `data` is a shard
 * directory, "-" for a token stream on stdin, or NULL for the one that the settings or the resumed
 * run name. Opening changes no file of an earlier run. */
tn_status tn_trainer_create(tn_trainer **trainer);
tn_status tn_trainer_open(tn_trainer *trainer, const char *data);
tn_status tn_trainer_run(tn_trainer *trainer);
void tn_trainer_free(tn_trainer *trainer);

/* Later versions may add events. */
typedef enum tn_trainer_event {
    TN_TRAINER_POLL = 0,      /* a chance to stop, between steps or during a validation */
    TN_TRAINER_LOG_ROW = 1,   /* the properties hold a new row of the log */
    TN_TRAINER_SPOOL = 2,     /* opening is about to read stdin, or has read more of it */
    TN_TRAINER_REFERENCE = 3, /* opening is about to score DPO's reference, or has scored more */
    TN_TRAINER_SAMPLE = 4,    /* the properties hold a new sample */
} tn_trainer_event;

/* May read properties. Returns 0 to go on, or a positive code to have the run save and stop. */
typedef int tn_trainer_observer(void *state, tn_trainer *trainer, tn_trainer_event event);
tn_status tn_trainer_observe(tn_trainer *trainer, tn_trainer_observer *observer, void *state);

/* Optional, for several processes. Each passes its own status, and all get the first failure. */
tn_status tn_trainer_finish(tn_trainer *trainer, tn_status status);

#ifdef __cplusplus
}
#endif

#endif
