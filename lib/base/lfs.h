/* A repository cloned without Git LFS has a short text in place of each large file. */
#ifndef BASE_LFS_H
#define BASE_LFS_H

#include "base/bytes.h"

#define LFS_POINTER_START "version https://git-lfs"
#define LFS_POINTER_ADVICE "a Git LFS pointer; fetch the real file with git lfs pull"

static inline bool is_lfs_pointer(tn_span start)
{
    return tn_span_starts_with(start, tn_span_of(LFS_POINTER_START));
}

#endif
