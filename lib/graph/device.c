/* Choosing a device, and loading the plug-in behind it. */
#include "graph/device.h"

#include "base/field.h"
#include "base/host.h"
#include "base/memory.h"
#include "cpu/cpu.h"

#include <dlfcn.h>

const char *const tn_precision_names[] = {"auto", "fp32", "bf16", NULL};

/* Plug-ins lie in a folder beside the library, wherever that has been put. */
static tn_status find_plugin(const char *name, char **path)
{
    Dl_info library;
    if (!dladdr(tn_precision_names[0], &library) || !library.dli_fname)
        return tn_fail(TN_ERROR_DEVICE, "cannot tell where libtensor lies");
    int folder = (int)(basename(library.dli_fname) - library.dli_fname);
    return tn_format(path, "%.*slmpipe/%s", folder, library.dli_fname, name);
}

/* A plug-in is never unloaded: its runtime has threads and exit handlers of its own. */
static tn_status open_plugin(const char *path, const tn_device_options *options, tn_device **device)
{
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin)
        return tn_fail(TN_ERROR_DEVICE,
                       "cannot load the CUDA plug-in (%s); it is built when make finds nvcc",
                       dlerror());
    const tn_backend *backend = dlsym(plugin, TN_BACKEND_SYMBOL);
    if (!backend || backend->version != TN_BACKEND_VERSION)
        return tn_fail(TN_ERROR_DEVICE, "%s: not a plug-in of this version; build it again", path);
    return backend->open(options, device);
}

/* The driver is looked for first, because that takes microseconds when it is absent, and loading
 * the plug-in with its libraries takes a tenth of a second and 200 MB. */
static tn_status open_cuda(const tn_device_options *options, tn_device **device)
{
    if (!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL))
        return tn_fail(TN_ERROR_DEVICE, "no NVIDIA driver is installed (libcuda.so.1 is missing); "
                                        "install one, or use --device cpu");
    TN_FREED char *path = NULL;
    TN_TRY(find_plugin("cuda.so", &path));
    return open_plugin(path, options, device);
}

static bool parse_cuda_name(const char *name, int *index)
{
    static const tn_field number = {"index", TN_FIELD_COUNT, .most = 9999};
    uint64_t value = 0;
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
    size_t bytes = tn_max(tn_product(count, element_size), 1);
    void *memory;
    TN_TRY(device->backend->allocate(device, bytes, &memory));
    memcpy(pointer_address, &memory, sizeof memory);
    return device->backend->zero(device, memory, bytes);
}
