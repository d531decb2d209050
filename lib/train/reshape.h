/* A file or a preset that gives a width gives the heads, the MLP and the learning rates that suit
 * it. If a later setting reshapes the model, these stay, with a warning, or are chosen again. */
#ifndef TRAIN_RESHAPE_H
#define TRAIN_RESHAPE_H

#include "train/trainer.h"

/* For the end of each file or preset. */
void tn_remember_shape(tn_trainer *trainer);

/* Under `rechoose`, forgets the settings that were chosen for another shape. Otherwise it warns of
 * them. */
tn_status tn_review_shape(tn_trainer *trainer) TN_CHECKED;

#endif
