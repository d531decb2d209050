/* Settings that were chosen for another width, or for another kind of MLP. */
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

tn_status tn_review_shape(tn_trainer *trainer)
{
    if (trainer->shape_source == 0)
        return TN_OK;
    bool was_gated, gated;
    TN_TRY(is_gated(trainer->first_shape, &was_gated));
    TN_TRY(is_gated(trainer->recipe, &gated));
    bool is_resized = trainer->recipe.width != trainer->first_shape.width;

    TN_SCOPED(tn_buffer) kept = {0};
    for (size_t i = 0; i < TN_COUNT(follow_width); i++) {
        const tn_setting *setting = tn_find_setting(&tn_trainer_class, follow_width[i]);
        const tn_field *field = &setting->field;
        bool is_stale = is_resized || (gated != was_gated && strcmp(field->name, "ffn") == 0);
        char digits[TN_FIELD_DIGITS];
        if (!is_stale || !is_inherited(trainer, setting))
            continue;
        if (trainer->rechooses)
            tn_unchoose((char *)trainer + field->offset, tn_field_size(field));
        else
            TN_TRY(tn_buffer_print(&kept, "%s%s %s", kept.size ? ", " : "", field->name,
                                   tn_field_text(field, trainer, digits)));
    }
    if (kept.size == 0 || !tn_trainer_leads(trainer))
        return TN_OK;
    if (is_resized)
        tn_warn("keeping %s, chosen for width %zu; `rechoose` chooses again for width %zu",
                kept.data, trainer->first_shape.width, trainer->recipe.width);
    else
        tn_warn("keeping %s, chosen for %s MLP; `rechoose` chooses again", kept.data,
                was_gated ? "a gated" : "an ungated");
    return TN_OK;
}
