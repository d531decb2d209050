/* The command line of a test program that runs on backends, and the devices that it names. */
#include "ops/devices.h"

#include "cpu/cpu.h"
#include "reference/tap.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "usage: %s [--plugin PATH.so] [--precision fp32|bf16|int8] [--only WORD] [--quick]\n"
    "       [--large] [--once]\n"
    "\n"
    "Tests the CPU backend on each instruction set (or the one in LMPIPE_ISA), or a plug-in.\n"
    "  --precision  only this one\n"
    "  --only       only the tests whose names contain WORD\n"
    "  --quick      a few small cases, for emulators\n"
    "  --large      also the sizes of real models, for a GPU\n"
    "  --once       do not run each case again to compare the bits\n";

static const tn_backend *load_plugin(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    const tn_backend *backend = library ? dlsym(library, TN_BACKEND_SYMBOL) : NULL;
    if (!backend)
        tap_require(tn_fail(TN_ERROR_DEVICE, "%s", dlerror()));
    else if (backend->version != TN_BACKEND_VERSION)
        tap_require(tn_fail(TN_ERROR_DEVICE, "%s: built for another backend table", path));
    return backend;
}

tn_device *open_device(const test_plan *plan, int threads)
{
    tn_device_options options = {
        .threads = threads, .precision = plan->precision, .set_error = tn_set_error};
    tn_device *device = NULL;
    tap_require(plan->backend->open(&options, &device));
    if (device->precision != plan->precision)
        tap_require(tn_fail(TN_ERROR_DEVICE, "%s: opened in another precision", plan->label));
    return device;
}

static const char *const precision_names[] = {"auto", "fp32", "bf16", "int8"};

/* Only the CPU has int8. */
static void for_each_precision(test_plan plan, const char *name, void (*run)(const test_plan *))
{
    tn_precision asked = plan.precision;
    tn_precision last = plan.backend == &tn_cpu_backend ? TN_PRECISION_INT8 : TN_PRECISION_BF16;
    for (plan.precision = TN_PRECISION_FP32; plan.precision <= last; plan.precision++) {
        snprintf(plan.label, sizeof plan.label, "%s %s", name, precision_names[plan.precision]);
        if (asked == TN_PRECISION_AUTO || asked == plan.precision)
            run(&plan);
    }
}

static bool parse_precision(const char *name, tn_precision *precision)
{
    for (*precision = TN_PRECISION_FP32; *precision <= TN_PRECISION_INT8; ++*precision)
        if (strcmp(name, precision_names[*precision]) == 0)
            return true;
    return false;
}

static bool parse(int argc, char **argv, test_plan *plan, const char **plugin)
{
    for (int i = 1; i < argc; i++) {
        const char *flag = argv[i];
        if (strcmp(flag, "--quick") == 0)
            plan->quick = true;
        else if (strcmp(flag, "--large") == 0)
            plan->large = true;
        else if (strcmp(flag, "--once") == 0)
            plan->once = true;
        else if (++i < argc && strcmp(flag, "--plugin") == 0)
            *plugin = argv[i];
        else if (i < argc && strcmp(flag, "--only") == 0)
            plan->only = argv[i];
        else if (i >= argc || strcmp(flag, "--precision") != 0 ||
                 !parse_precision(argv[i], &plan->precision))
            return false;
    }
    return true;
}

int for_each_configuration(int argc, char **argv, void (*run)(const test_plan *plan))
{
    test_plan plan = {.only = "", .backend = &tn_cpu_backend};
    const char *plugin = NULL, *chosen = getenv("LMPIPE_ISA");
    if (!parse(argc, argv, &plan, &plugin)) {
        fprintf(stderr, usage, argv[0]);
        return 2;
    }
    if (plugin) {
        plan.backend = load_plugin(plugin);
        for_each_precision(plan, "plug-in", run);
    } else if (chosen && *chosen) {
        for_each_precision(plan, chosen, run);
    } else {
        for (size_t i = 0; (chosen = tn_cpu_instruction_set(i)); i++) {
            setenv("LMPIPE_ISA", chosen, 1);
            for_each_precision(plan, chosen, run);
        }
    }
    return tap_finish();
}
