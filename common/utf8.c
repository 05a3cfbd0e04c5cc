#include "common/utf8.h"

#include <string.h>

size_t utf8_decode(const uint8_t *bytes, size_t len, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (len == 0)
        return 0;
    uint8_t lead = bytes[0];
    size_t size = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf8 ? 4 : 0;
    if (size == 0 || size > len)
        return 0;
    uint32_t value = size == 1 ? lead : lead & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[size] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    *code = value;
    return size;
}

bool utf8_is_valid(const char *text)
{
    uint32_t code;
    size_t size;
    for (size_t left = strlen(text); (size = utf8_decode((const uint8_t *)text, left, &code)); left -= size)
        text += size;
    return !*text;
}

void utf8_repair(struct buf *out, const uint8_t *bytes, size_t len)
{
    uint32_t code;
    for (size_t at = 0, size; at < len; at += MAX(size, 1)) {
        size = utf8_decode(bytes + at, len - at, &code);
        if (size)
            buf_append(out, bytes + at, size);
        else
            buf_puts(out, "\xef\xbf\xbd");
    }
}
