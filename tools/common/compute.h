/* The options that say where and how a tool computes, as rows for its table of options. */
#ifndef COMMON_COMPUTE_H
#define COMMON_COMPUTE_H

#include "common/options.h"

/* clang-format off */
/* `handle` is the member of the settings that points to a model or a trainer. */
#define DEVICE_SETTINGS(type, handle) \
    {SETTING_OF(type, handle, "device"), .value_name = "NAME", \
     .help = "auto, cpu, cuda or cuda:N (default: auto)", .heading = "Device"}, \
    {SETTING_OF(type, handle, "precision"), .value_name = "NAME", \
     .help = "auto, fp32, bf16 or int8 (default: auto)"}, \
    THREADS_SETTING(type, handle)

#define THREADS_SETTING(type, handle) \
    {SETTING_OF(type, handle, "threads"), .value_name = "N", \
     .help = "CPU threads (default: one per core)"}

#define BASE_SETTING(type, handle, ...) \
    {SETTING_OF(type, handle, "base"), .value_name = "MODEL", \
     .help = "path of a LoRA adapter's base model, if it has moved", __VA_ARGS__}

#define CONTEXT_SETTING(type, lm, ...) \
    {SETTING_OF(type, lm, "context"), .value_name = "N", \
     .help = "context length, in tokens (default: the model's)", __VA_ARGS__}
/* clang-format on */

#endif
