/* The trainer's side of its datasets: the settings that list them, and the table of them. */
#ifndef TRAIN_DATASETS_H
#define TRAIN_DATASETS_H

#include "train/trainer.h"

/* Setters. A list grows with each value from one source, and another source replaces it. Naming
 * `data` drops an `also-data` that came from another file. */
tn_status tn_set_data(void *trainer, const char *path) TN_CHECKED;
tn_status tn_add_data(void *trainer, const char *path) TN_CHECKED;
tn_status tn_add_val(void *trainer, const char *path) TN_CHECKED;
tn_status tn_set_weights(void *trainer, const char *text) TN_CHECKED;

void tn_path_list_release(tn_path_list *list);

/* Opens those that the settings name, and spools stdin if that is the first. */
tn_status tn_open_datasets(tn_trainer *trainer) TN_CHECKED;

/* Writes the property `datasets`, with the validation of the trainer's row. */
tn_status tn_tabulate_datasets(tn_trainer *trainer) TN_CHECKED;

#endif
