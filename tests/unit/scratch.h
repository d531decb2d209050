/* Files for a test to work with, in a folder that is removed when the program exits. */
#ifndef UNIT_SCRATCH_H
#define UNIT_SCRATCH_H

#include "base/bytes.h"

/* The path of a file of that name. It stays valid over the next seven calls. */
const char *scratch_path(const char *name);

/* Creates the file, and returns its path. */
const char *scratch_file(const char *name, tn_span contents);

/* The caller releases the buffer. */
tn_buffer file_contents(const char *path);

#endif
