/* The time that each of the backend's operations takes. */
#ifndef TRAIN_PROFILE_H
#define TRAIN_PROFILE_H

#include "backend/backend.h"
#include "base/bytes.h"

typedef struct tn_profile tn_profile;

/* Gives the device a table that times each call. free() the profile after the device. */
tn_status tn_profile_start(tn_device *device, tn_profile **profile) TN_CHECKED;

/* Appends a table of the times since then, the longest first. */
tn_status tn_profile_write(const tn_profile *profile, tn_buffer *text) TN_CHECKED;

#endif
