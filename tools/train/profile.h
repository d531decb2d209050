/* --profile: the time that each of the backend's operations takes. */
#ifndef TRAIN_PROFILE_H
#define TRAIN_PROFILE_H

#include "backend/backend.h"

/* Gives the device, for the rest of its life, a table that times each call. One device at most. */
void profile_start(tn_device *device);

/* Prints the times since then on stderr, the longest first. */
void profile_print(void);

#endif
