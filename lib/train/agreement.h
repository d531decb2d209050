/* Checking that the processes of a job are about to do the same thing. */
#ifndef TRAIN_AGREEMENT_H
#define TRAIN_AGREEMENT_H

#include "train/trainer.h"

/* Fails in all, naming the first difference from the leader, in the data, the settings or the step
 * to start from. Paths, the device's name and the number of threads may differ. */
tn_status tn_agree_on_run(tn_trainer *trainer) TN_CHECKED;

/* The same for the kind of device, and its precision. */
tn_status tn_agree_on_device(tn_ranks *ranks, const tn_device *device) TN_CHECKED;

#endif
