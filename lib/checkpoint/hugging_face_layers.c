/* What config.json says of single layers: which have a sliding window, and which have no RoPE. */
#include "checkpoint/hugging_face.h"

static tn_status check_length(const tn_json *list, const char *key, const tn_config *config)
{
    if (list && json_array_size(list) < config->layers)
        return tn_fail(TN_ERROR_DATA, "'%s' is not a list of %zu layers", key, config->layers);
    return TN_OK;
}

/* A family without windows may still name one, which transformers then applies only in part. That
 * is harmless if it is switched off, or hides nothing. */
static tn_status refuse_stray_window(const tn_json *json, const model_family *family,
                                     const tn_config *config)
{
    const tn_json *window = json_at(json, "sliding_window");
    if (config->window > 0 || !window || json_is_false(json_at(json, "use_sliding_window")) ||
        json_number_value(window) >= (double)config->context)
        return TN_OK;
    return tn_fail(TN_ERROR_UNSUPPORTED, "a 'sliding_window' of %s is not implemented for %s",
                   json_is_number(window) ? json_object_get_string((tn_json *)window) : "that kind",
                   family->name);
}

static tn_status read_windows(const tn_json *json, const model_family *family, tn_config *config)
{
    const tn_json *types = json_at(json, "layer_types");
    bool has_window[TN_LAYER_LIMIT] = {0};
    TN_TRY(check_length(types, "layer_types", config));
    if (!family->hugging_face.has_window_switch)
        TN_TRY(refuse_stray_window(json, family, config));
    else if (!json_true_at(json, "use_sliding_window"))
        config->window = 0;
    for (size_t i = 0; i < config->layers; i++) {
        bool implied = has_window[i] = tn_layer_has_window(config, i);
        if (!types)
            continue;
        const char *type = json_span(json_array_get(types, i)).data;
        has_window[i] = strcmp(type, "sliding_attention") == 0;
        if ((!has_window[i] && strcmp(type, "full_attention") != 0) ||
            (has_window[i] != implied && !family->hugging_face.has_layer_types))
            return tn_fail(TN_ERROR_UNSUPPORTED,
                           "'%.60s' in 'layer_types' is not implemented for %s", type,
                           family->name);
        if (has_window[i] && config->window == 0)
            return tn_fail(TN_ERROR_DATA,
                           "'layer_types' has sliding layers, but no window is in use");
    }
    if (!tn_config_fit_windows(config, has_window))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "'layer_types' is implemented only where full attention "
                       "is in the first layers, in every nth, or both");
    return TN_OK;
}

/* Despite its name, the list has 1 for a layer with RoPE. */
static tn_status read_rope_layers(const tn_json *list, tn_config *config)
{
    bool has_rope[TN_LAYER_LIMIT] = {0};
    TN_TRY(check_length(list, "no_rope_layers", config));
    for (size_t i = 0; i < config->layers; i++)
        has_rope[i] =
            list ? json_object_get_boolean(json_array_get(list, i)) : tn_layer_has_rope(config, i);
    if (!tn_config_fit_rope(config, has_rope))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "'no_rope_layers' is implemented only where every nth layer has no RoPE");
    return TN_OK;
}

tn_status hugging_face_read_layers(const tn_json *json, const model_family *family,
                                   tn_config *config)
{
    TN_TRY(read_windows(json, family, config));
    if (!family->hugging_face.has_no_rope_layers)
        return TN_OK;
    if (json_true_at(json, "use_sliding_window") && json_at(json, "sliding_window"))
        return tn_fail(TN_ERROR_UNSUPPORTED, "'use_sliding_window' is not implemented for %s",
                       family->name);
    return read_rope_layers(json_at(json, "no_rope_layers"), config);
}

tn_status hugging_face_print_layers(const model_family *family, const tn_config *config,
                                    tn_buffer *json)
{
    if (family->hugging_face.has_window_switch)
        TN_TRY(
            tn_json_print(json, ",'use_sliding_window':%s", config->window > 0 ? "true" : "false"));
    if (family->hugging_face.has_layer_types) {
        for (size_t i = 0; i < config->layers; i++)
            TN_TRY(tn_json_print(json,
                                 i == 0 ? ",'layer_types':['%s_attention'" : ",'%s_attention'",
                                 tn_layer_has_window(config, i) ? "sliding" : "full"));
        TN_TRY(tn_json_print(json, "]"));
    }
    if (family->hugging_face.has_no_rope_layers) {
        for (size_t i = 0; i < config->layers; i++)
            TN_TRY(tn_json_print(json, i == 0 ? ",'no_rope_layers':[%d" : ",%d",
                                 tn_layer_has_rope(config, i)));
        TN_TRY(tn_json_print(json, "]"));
    }
    return TN_OK;
}
