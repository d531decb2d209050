/* The log of algorithms and fallbacks; see log.cuh. */
#include "log.cuh"

#include <mutex>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* The hashes of lines that have been written. A collision only lets a line be written again. */
constexpr size_t SEEN_COUNT = 16381;
static uint64_t seen[SEEN_COUNT];
static std::mutex seen_lock;

static const char *log_path()
{
    static const char *path = secure_getenv("LMPIPE_CUDA_LOG");
    return path;
}

bool cuda_is_logging()
{
    return log_path() && *log_path();
}

static bool is_new(const char *text)
{
    uint64_t hash = 1;
    for (; *text; text++)
        hash = hash * 1000003 + (unsigned char)*text;
    std::lock_guard<std::mutex> guard(seen_lock);
    bool is_known = seen[hash % SEEN_COUNT] == hash;
    seen[hash % SEEN_COUNT] = hash;
    return !is_known;
}

/* A line is one write, so processes can share the file, and a crash loses nothing. */
void cuda_log(const char *kind, const char *format, ...)
{
    if (!cuda_is_logging())
        return;
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    FILE *file = is_new(text) ? fopen(log_path(), "ae") : nullptr;
    if (!file)
        return;
    fprintf(file, "%s: %s\n", kind, text);
    fclose(file);
}
