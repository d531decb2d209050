/* Choosing a device, and loading the plug-in behind it. */
#include "graph/device.h"

#include "base/field.h"
#include "base/host.h"
#include "base/memory.h"
#include "base/plugin.h"
#include "cpu/cpu.h"

#include <dlfcn.h>

const char *const tn_precision_names[] = {"auto", "fp32", "bf16", "int8", NULL};

static tn_status open_plugin(const char *other_path, const tn_device_options *options,
                             tn_device **device)
{
    tn_plugin cuda = {"CUDA", "cuda.so", other_path, "nvcc", TN_BACKEND_SYMBOL, TN_BACKEND_VERSION};
    const void *table;
    TN_TRY(tn_plugin_load(cuda, &table));
    const tn_backend *backend = table;
    return backend->open(options, device);
}

/* The driver is looked for first, because that takes microseconds when it is absent, and loading
 * the plug-in with its libraries takes a tenth of a second and 200 MB. */
static tn_status open_cuda(const tn_device_options *options, tn_device **device)
{
    if (!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL))
        return tn_fail(TN_ERROR_DEVICE, "no NVIDIA driver is installed (libcuda.so.1 is missing); "
                                        "install one, or use `device` cpu");
    return open_plugin(NULL, options, device);
}

static bool parse_cuda_name(const char *name, int *index)
{
    static const tn_field number = {"index", TN_FIELD_COUNT, .most = 9999};
    uint64_t value = (uint64_t)*index;
    bool is_cuda =
        strcmp(name, "cuda") == 0 ||
        (strncmp(name, "cuda:", 5) == 0 && tn_field_parse(&number, name + 5, &value) == TN_OK);
    *index = (int)value;
    return is_cuda;
}

tn_status tn_device_open(const tn_device_request *request, tn_device **device)
{
    const char *name = request->name ? request->name : "auto";
    tn_device_options options = {
        .index = request->gpu,
        .threads = request->threads ? (int)request->threads : tn_default_threads(),
        .precision = request->precision,
        .set_error = tn_set_error,
    };
    if (strcmp(name, "auto") == 0)
        return open_cuda(&options, device) == TN_OK ? TN_OK : tn_cpu_backend.open(&options, device);
    if (strcmp(name, "cpu") == 0)
        return tn_cpu_backend.open(&options, device);
    if (!parse_cuda_name(name, &options.index))
        return tn_fail(TN_ERROR_ARGUMENT, "no device '%.64s'; expected auto, cpu, cuda or cuda:N",
                       name);
    const char *other_plugin = secure_getenv("LMPIPE_CUDA_PLUGIN");
    return other_plugin && *other_plugin ? open_plugin(other_plugin, &options, device)
                                         : open_cuda(&options, device);
}

void tn_device_free(tn_device *device)
{
    if (device)
        device->backend->close(device);
}

tn_status tn_device_alloc(tn_device *device, void *pointer_address, size_t count,
                          size_t element_size)
{
    size_t bytes = tn_max(tn_size_product(count, element_size), 1);
    void *memory;
    TN_TRY(device->backend->allocate(device, bytes, &memory));
    memcpy(pointer_address, &memory, sizeof memory);
    return device->backend->zero(device, memory, bytes);
}
