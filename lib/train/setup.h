/* Opening a trainer: reading, checking and allocating all that a run needs. */
#ifndef TRAIN_SETUP_H
#define TRAIN_SETUP_H

#include "train/trainer.h"

/* Locks the run folder, but changes nothing that it held. Makes no learner if the trainer only
 * plans, or if the run is finished. */
tn_status tn_set_up_run(tn_trainer *trainer) TN_CHECKED;

#endif
