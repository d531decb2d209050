/* Bringing one file of a repository into the cache. */
#ifndef CKPT_FETCH_DOWNLOAD_H
#define CKPT_FETCH_DOWNLOAD_H

#include "ckpt-fetch/hub.h"

/* Afterwards FOLDER/PATH has the size and checksum that the hub lists. The caller holds the
 * folder's lock. */
tn_status download(const repository *hub, const char *folder, const char *path) TN_CHECKED;

#endif
