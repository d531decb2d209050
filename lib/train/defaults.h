/* The choices that a user leaves open. Each function fills in only what is not yet chosen. */
#ifndef TRAIN_DEFAULTS_H
#define TRAIN_DEFAULTS_H

#include "train/recipe.h"

#define TN_DEFAULT(member, value) ((void)(TN_IS_CHOSEN(member) || ((member) = (value))))

/* For a new model: all of its shape but kv_heads and ffn, which tn_config_complete supplies. */
void defaults_for_shape(tn_recipe *recipe, const tn_data *data);

/* If the configuration has n-gram embeddings, gives it and the recipe their sizes. */
void defaults_for_ngrams(const tn_recipe *recipe, const tn_data *data, tn_config *config);

/* `base` is the model being fine-tuned, or NULL. The width must have been chosen. */
void defaults_for_batch(tn_recipe *recipe, const tn_data *data, const tn_config *base);

/* All the rest, given the plan's config and batch. */
void defaults_for_training(tn_plan *plan, const tn_data *data, bool is_fine_tuning);

/* What to suggest on a GPU; 0 if the recipe has `flops`, or both the model's size and the steps. */
double defaults_suggested_flops(const tn_recipe *recipe, bool has_model);

#endif
