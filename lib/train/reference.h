/* A DPO run's reference: the model that it began from, of which only its scores are kept. */
#ifndef TRAIN_REFERENCE_H
#define TRAIN_REFERENCE_H

#include "train/trainer.h"

/* Checks that the settings suit the data, whether or not that is preferences. */
tn_status tn_plan_dpo(tn_trainer *trainer) TN_CHECKED;

/* On resuming, takes the scores that `last` has. If the run now needs others, as a longer one may,
 * opens the model that it began from as trainer->base. */
tn_status tn_recall_reference(tn_trainer *trainer, const tn_checkpoint *last) TN_CHECKED;

/* Scores the pairs that the run will read, and that have no score yet. If there are any, the
 * learner must hold the weights of trainer->base. */
tn_status tn_score_reference(tn_trainer *trainer) TN_CHECKED;

#endif
