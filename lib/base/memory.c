/* Host memory, with failures turned into messages. */
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    HUGE_PAGE = 2 << 20
};

static tn_status out_of_memory(size_t bytes)
{
    return tn_fail(TN_ERROR_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
}

void *tn_alloc(size_t count, size_t element_size)
{
    size_t bytes = tn_max(tn_size_product(count, element_size), 1);
    void *memory = bytes <= PTRDIFF_MAX ? calloc(1, bytes) : NULL;
    if (!memory)
        out_of_memory(bytes);
    return memory;
}

tn_status tn_grow(void *array_address, size_t *capacity, size_t count, size_t element_size)
{
    size_t larger = tn_max(tn_max(count, 16), tn_size_product(*capacity, 2));
    size_t bytes = tn_max(tn_size_product(larger, element_size), 1);
    void *array;
    memcpy(&array, array_address, sizeof array);
    void *grown = bytes <= PTRDIFF_MAX ? realloc(array, bytes) : NULL;
    if (!grown)
        return out_of_memory(bytes);
    memcpy(array_address, &grown, sizeof grown);
    *capacity = larger;
    return TN_OK;
}

void tn_free_pointer(void *pointer_address)
{
    void *pointer;
    memcpy(&pointer, pointer_address, sizeof pointer);
    free(pointer);
}

tn_status tn_format(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(text, format, arguments);
    va_end(arguments);
    if (length >= 0)
        return TN_OK;
    *text = NULL;
    return tn_fail_memory();
}

tn_status tn_alloc_block(size_t bytes, void **block)
{
    size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : TN_ALIGNMENT;
    if (bytes > PTRDIFF_MAX || posix_memalign(block, alignment, tn_max(bytes, 1)) != 0)
        return out_of_memory(bytes);
    if (bytes >= HUGE_PAGE)
        madvise(*block, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE); /* only a hint */
    return TN_OK;
}
