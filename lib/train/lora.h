/* A run that trains a LoRA adapter: its settings, and its base. */
#ifndef TRAIN_LORA_H
#define TRAIN_LORA_H

#include "train/trainer.h"

/* Before the plan is made: checks the settings, and chooses those left open. */
tn_status tn_plan_lora(tn_trainer *trainer) TN_CHECKED;

/* A run that resumes finds its base through its last checkpoint. */
tn_status tn_open_base(tn_trainer *trainer) TN_CHECKED;

/* Gives the learner the base's weights, which stay in their files, and the adapter's first ones. */
tn_status tn_load_base(tn_trainer *trainer) TN_CHECKED;

#endif
