/* Finding and loading plug-ins. */
#include "base/plugin.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <string.h>

static tn_status find_plugin(tn_plugin plugin, char **path)
{
    static const char landmark = 0;
    if (plugin.other_path && *plugin.other_path)
        return tn_format(path, "%s", plugin.other_path);
    Dl_info library;
    if (!dladdr(&landmark, &library) || !library.dli_fname)
        return tn_fail(TN_ERROR_DEVICE, "cannot tell where libtensor lies");
    int folder = (int)(basename(library.dli_fname) - library.dli_fname);
    return tn_format(path, "%.*slmpipe/%s", folder, library.dli_fname, plugin.file);
}

tn_status tn_plugin_load(tn_plugin plugin, const void **table)
{
    TN_FREED char *path = NULL;
    TN_TRY(find_plugin(plugin, &path));
    void *loaded = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!loaded)
        return tn_fail(TN_ERROR_DEVICE,
                       "cannot load the %s plug-in (%s); it is built when make finds %s",
                       plugin.title, dlerror(), plugin.toolkit);
    const int *version = dlsym(loaded, plugin.symbol);
    if (!version || *version != plugin.version)
        return tn_fail(TN_ERROR_DEVICE, "%s: not a plug-in of this version; build it again", path);
    *table = version;
    return TN_OK;
}
