/* Settings that were chosen for another width, number of heads or kind of MLP. */
#include "train/reshape.h"

#include "train/block.h"
#include "train/settings.h"

static const char *const follow_width[] = {"heads",  "kv-heads", "ffn",    "lr",
                                           "min-lr", "embed-lr", "muon-lr"};

static unsigned source_of(const tn_trainer *trainer, const tn_setting *setting)
{
    return trainer->sources[setting - tn_trainer_class.settings];
}

void tn_remember_shape(tn_trainer *trainer)
{
    if (source_of(trainer, tn_find_setting(&tn_trainer_class, "width")) != trainer->source)
        return;
    /* A file may name a preset, and change its width. */
    if (trainer->shape_source > trainer->source)
        return;
    trainer->shape_source = trainer->source;
    trainer->first_shape = trainer->recipe;
}

/* `recipe` is a copy. One that names no architecture gets llama's block. */
static tn_status is_gated(tn_recipe recipe, bool *result)
{
    tn_config block;
    recipe.architecture = TN_LLAMA;
    TN_TRY(tn_choose_architecture(&recipe));
    TN_TRY(tn_block_of(&recipe, &block));
    *result = block.gated;
    return TN_OK;
}

static bool is_inherited(const tn_trainer *trainer, const tn_setting *setting)
{
    const tn_recipe *first = &trainer->first_shape;
    /* Grouped-query attention is a choice of its own. */
    if (strcmp(setting->field.name, "kv-heads") == 0 && first->kv_heads != first->heads)
        return false;
    return source_of(trainer, setting) == trainer->shape_source && tn_has_value(trainer, setting);
}

/* Appends "heads 2, ffn 192" for those that are kept. */
static tn_status keep_or_drop(tn_trainer *trainer, const char *const *names, size_t count,
                              tn_buffer *kept)
{
    for (size_t i = 0; i < count; i++) {
        const tn_setting *setting = tn_find_setting(&tn_trainer_class, names[i]);
        const tn_field *field = &setting->field;
        char digits[TN_FIELD_DIGITS];
        if (!is_inherited(trainer, setting))
            continue;
        if (trainer->rechooses)
            tn_unchoose((char *)trainer + field->offset, tn_field_size(field));
        else
            TN_TRY(tn_buffer_print(kept, "%s%s %s", kept->size ? ", " : "", field->name,
                                   tn_field_text(field, trainer, digits)));
    }
    return TN_OK;
}

static tn_status review_width(tn_trainer *trainer)
{
    TN_SCOPED(tn_buffer) kept = {0};
    TN_TRY(keep_or_drop(trainer, follow_width, TN_COUNT(follow_width), &kept));
    if (kept.size > 0 && tn_trainer_leads(trainer))
        tn_warn("keeping %s, chosen for width %zu; `rechoose` chooses again for width %zu",
                kept.data, trainer->first_shape.width, trainer->recipe.width);
    return TN_OK;
}

static tn_status review_one(tn_trainer *trainer, const char *name, const char *chosen_for)
{
    TN_SCOPED(tn_buffer) kept = {0};
    TN_TRY(keep_or_drop(trainer, &name, 1, &kept));
    if (kept.size > 0 && tn_trainer_leads(trainer))
        tn_warn("keeping %s, chosen for %s; `rechoose` chooses again", kept.data, chosen_for);
    return TN_OK;
}

tn_status tn_review_shape(tn_trainer *trainer)
{
    const tn_recipe *first = &trainer->first_shape, *now = &trainer->recipe;
    if (trainer->shape_source == 0)
        return TN_OK;
    if (now->width != first->width)
        return review_width(trainer);
    /* More heads over the same KV heads would be grouped-query attention. */
    if (now->heads != first->heads)
        TN_TRY(review_one(trainer, "kv-heads", "as many heads"));
    bool was_gated, gated;
    TN_TRY(is_gated(*first, &was_gated));
    TN_TRY(is_gated(*now, &gated));
    return gated == was_gated
               ? TN_OK
               : review_one(trainer, "ffn", was_gated ? "a gated MLP" : "an ungated MLP");
}
