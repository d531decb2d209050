/* How libtensor reports failure: a status, and a message that names the cause. */
#ifndef TENSOR_STATUS_H
#define TENSOR_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tn_status {
    TN_OK = 0,
    TN_ERROR_ARGUMENT = 1,    /* the request makes no sense, whatever the data */
    TN_ERROR_DATA = 2,        /* an input is damaged, too large, or not what it should be */
    TN_ERROR_SYSTEM = 3,      /* the operating system refused */
    TN_ERROR_MEMORY = 4,      /* too little memory, on the host or on a device */
    TN_ERROR_DEVICE = 5,      /* a device is missing or has failed */
    TN_ERROR_UNSUPPORTED = 6, /* valid, but not implemented */
} tn_status;

/* The cause of the calling thread's latest failure. Valid until its next call into the library,
 * other than one that frees. */
const char *tn_error_message(void);

/* A warning is about something that was accepted but may not be what was meant. The handler serves
 * the whole process, and is called on the thread that found the cause. Set it before other threads
 * use the library. With NULL, as at the start, warnings are dropped. */
typedef void (*tn_warning_handler)(void *context, const char *message);
void tn_set_warning_handler(tn_warning_handler handler, void *context);

/* The library's version, such as "0.2.0". */
const char *tn_version(void);

#ifdef __cplusplus
}
#endif

#endif
