/* The emulator's dealings with whoever runs it: settings in, failures and counts out. */
#include "emulator.h"

#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace emulator
{

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("emulated cuda: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    print_running_thread();
    fputc('\n', stderr);
    _Exit(70);
}

static void read_order(Settings &result, const char *text)
{
    if (strcmp(text, "reverse") == 0)
        result.order = Order::reverse;
    else if (strcmp(text, "shuffle") == 0 || sscanf(text, "shuffle:%u", &result.seed) == 1)
        result.order = Order::shuffle;
    else if (strcmp(text, "forward") != 0)
        fail("unknown order '%s'", text);
}

static void read_device(Settings &result, const char *text)
{
    if (strcmp(text, "none") == 0)
        result.absence = cudaErrorNoDevice;
    else if (strcmp(text, "no-driver") == 0)
        result.absence = cudaErrorInsufficientDriver;
    else if (sscanf(text, "sm_%d", &result.capability) != 1)
        fail("unknown device '%s'", text);
}

static void read_skipped_barrier(Settings &result, const char *text)
{
    const char *colon = strrchr(text, ':');
    if (!colon || sscanf(colon, ":%d", &result.skipped_line) != 1)
        fail("'%s' is not FILE:LINE", text);
    result.skipped_file.assign(text, colon);
}

static Settings read_settings()
{
    Settings result;
    if (const char *text = getenv("EMULATED_CUDA_ORDER"))
        read_order(result, text);
    if (const char *text = getenv("EMULATED_CUDA_DEVICE"))
        read_device(result, text);
    if (const char *text = getenv("EMULATED_CUDA_COUNT"))
        EMULATOR_REQUIRE(sscanf(text, "%d", &result.device_count) == 1, "'%s' is not a count",
                         text);
    if (const char *text = getenv("EMULATED_CUDA_MEMORY"))
        EMULATOR_REQUIRE(sscanf(text, "%zu", &result.memory) == 1, "'%s' is not a size", text);
    if (const char *text = getenv("EMULATED_CUDA_EPILOGUES"))
        result.epilogues = strcmp(text, "none") != 0;
    if (const char *text = getenv("EMULATED_CUDA_SKIP_BARRIER"))
        read_skipped_barrier(result, text);
    return result;
}

const Settings settings = read_settings();
Counts counts;

__attribute__((destructor)) static void report_counts()
{
    const char *path = getenv("EMULATED_CUDA_REPORT");
    if (!path)
        return;
    FILE *file = fopen(path, "a");
    EMULATOR_REQUIRE(file, "cannot write %s", path);
    fprintf(file, "launches %zu\n", counts.launches);
    fprintf(file, "gemms %zu\n", counts.gemms);
    fprintf(file, "graph_launches %zu\n", counts.graph_launches);
    fprintf(file, "matrix_loads %zu\n", counts.matrix_loads);
    fprintf(file, "bank_conflicts %zu\n", counts.bank_conflicts);
    fprintf(file, "skipped_barriers %zu\n", counts.skipped_barriers);
    fprintf(file, "direct_launches %zu\n", counts.direct_launches);
    fprintf(file, "downloads %zu\n", counts.downloads);
    fprintf(file, "downloaded_bytes %zu\n", counts.downloaded_bytes);
    fclose(file);
}

static struct sigaction earlier_actions[NSIG];

/* Two rules are enforced by the processor. Device memory is mapped only while the device works. A
 * misaligned access in a kernel meets a trap that the compiler put there, or the protection fault
 * of a vector instruction. Any other fault is left to happen again, under the earlier handler. */
static void explain_fault(int signal, siginfo_t *fault, void *)
{
    if (is_kernel_running() && (signal != SIGSEGV || fault->si_code == SI_KERNEL))
        fail("misaligned access");
    if (is_device_address(fault->si_addr))
        fail("device memory at %p was touched by the host, or is not allocated", fault->si_addr);
    sigaction(signal, &earlier_actions[signal], nullptr);
    if (signal == SIGTRAP) /* which would not come again by itself */
        raise(signal);
}

__attribute__((constructor)) static void catch_faults()
{
    struct sigaction action = {};
    action.sa_sigaction = explain_fault;
    action.sa_flags = SA_SIGINFO;
    for (int signal : {SIGSEGV, SIGILL, SIGTRAP})
        sigaction(signal, &action, &earlier_actions[signal]);
}

} // namespace emulator
