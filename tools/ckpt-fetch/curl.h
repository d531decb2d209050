/* One HTTP GET, through the curl program. */
#ifndef CKPT_FETCH_CURL_H
#define CKPT_FETCH_CURL_H

#include "base/bytes.h"

typedef struct http_request {
    const char *url;
    const char *token; /* or NULL */
    uint64_t offset;   /* of the first byte wanted */
    /* Given the body as it arrives. Its failure ends the transfer. */
    tn_status (*receive)(void *context, tn_span block);
    void *context;
} http_request;

typedef struct http_reply {
    int status;          /* HTTP's, after redirects; 0 if there was no answer */
    bool is_whole;       /* the body came, to its end */
    bool may_pass;       /* it did not, but might on another try */
    bool refused_offset; /* the server sends only whole files */
    char error_code[64]; /* the X-Error-Code header */
    char link[2048];     /* the Link header */
    char cause[256];     /* of a failure, in curl's words */
} http_reply;

/* Fails only for a local cause. What the network or the server did is in the reply. */
tn_status http_get(const http_request *request, http_reply *reply) TN_CHECKED;

#endif
