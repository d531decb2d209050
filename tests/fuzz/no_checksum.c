/* Takes the place of zlib's CRC-32, in the fuzzers and in the tools that write their first inputs.
 * Every sum is then 0, so a changed byte gets past the checksum to the parser behind it. */
#include <zlib.h>

uLong crc32_z(uLong crc, const Bytef *buf, z_size_t len)
{
    (void)crc;
    (void)buf;
    (void)len;
    return 0;
}
