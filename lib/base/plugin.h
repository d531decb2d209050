/* Loading a plug-in: a shared object that exports a table of functions. */
#ifndef BASE_PLUGIN_H
#define BASE_PLUGIN_H

#include "base/error.h"

typedef struct tn_plugin {
    const char *title; /* for messages */
    const char *file;  /* in the folder lmpipe beside the library, wherever that has been put */
    const char *other_path; /* to load instead, unless NULL or empty */
    const char *toolkit;    /* what make must find, to build it */
    const char *symbol;     /* of the table, */
    int version;            /* whose first member is this int */
} tn_plugin;

/* It is never unloaded: its libraries have threads and exit handlers of their own. */
tn_status tn_plugin_load(tn_plugin plugin, const void **table) TN_CHECKED;

#endif
