/* A model's repository on the Hugging Face hub: its list of files, and their addresses. */
#ifndef CKPT_FETCH_HUB_H
#define CKPT_FETCH_HUB_H

#include "base/json.h"
#include "ckpt-fetch/curl.h"

typedef struct repository {
    const char *name;   /* ORG/NAME */
    tn_buffer endpoint; /* with no final slash */
    tn_buffer token;
    tn_json *files; /* the hub's entries, by path */
} repository;

typedef struct hub_file {
    const char *path;
    uint64_t size;
    const char *sum; /* in hexadecimal */
    bool is_lfs;     /* so the sum is a SHA-256, and not git's SHA-1 of a blob */
} hub_file;

/* Whether the path stays below a folder, and clear of the cache's own files there. */
bool is_plain_path(const char *path);

/* Reads HF_ENDPOINT and HF_TOKEN, and lists a folder of the main branch: "" is its top. */
tn_status repository_open(repository *hub, const char *name, tn_span folder) TN_CHECKED;
void repository_release(repository *hub);

bool repository_has(const repository *hub, const char *path);
/* Fails unless the file is listed, under a plain path. */
tn_status repository_find(const repository *hub, const char *path, hub_file *file) TN_CHECKED;
tn_status repository_url(const repository *hub, const char *path, tn_buffer *url) TN_CHECKED;

/* Counts a failed transfer in *failures. Pauses if it is worth trying again, and otherwise fails
 * with the cause. */
tn_status repository_retry(const repository *hub, const http_reply *reply,
                           unsigned *failures) TN_CHECKED;

#endif
