/* The version, which the Makefile states once. */
#include <tensor/status.h>

const char *tn_version(void)
{
    return TN_VERSION;
}
