/* The constraints that come from a file: --choices and --schema. */
#ifndef SAMPLE_CONSTRAINT_FILES_H
#define SAMPLE_CONSTRAINT_FILES_H

#include "common/options.h"

/* Actions of options. Each reads the file, and gives the engine its setting. */
tn_status read_choices(command_line *line, const char *path) TN_CHECKED;
tn_status read_schema(command_line *line, const char *path) TN_CHECKED;

#endif
