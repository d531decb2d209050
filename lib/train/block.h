/* A run's block: that of its `arch`, with the block settings that the user chose. */
#ifndef TRAIN_BLOCK_H
#define TRAIN_BLOCK_H

#include "train/recipe.h"

/* An `arch` is an architecture or a model family. Gives the spelling that a run records. */
tn_status tn_find_arch(const char *text, const char **name) TN_CHECKED;

/* Sets the recipe's architecture from its `arch`, if it has one. */
tn_status tn_choose_architecture(tn_recipe *recipe) TN_CHECKED;

/* The block alone, with all sizes 0 but a chosen head size. The recipe needs an architecture. */
tn_status tn_block_of(const tn_recipe *recipe, tn_config *config) TN_CHECKED;

/* Completes a new model's configuration, which is its block with the sizes filled in. Refuses a
 * chosen setting that contradicts another, or that another leaves with no effect. */
tn_status tn_complete_block(const tn_recipe *recipe, tn_config *config) TN_CHECKED;

/* Refuses an `arch` or a block setting that a trained model does not have. */
tn_status tn_check_same_block(const tn_recipe *recipe, const tn_config *base) TN_CHECKED;

#endif
