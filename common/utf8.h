/* UTF-8, for formats that insist on it. */
#pragma once

#include "common/buf.h"

/* The length of the well-formed UTF-8 character that `bytes` starts with, or zero. */
size_t utf8_decode(const uint8_t *bytes, size_t len, uint32_t *code);
bool utf8_is_valid(const char *text);
/* Appends `bytes`, with U+FFFD for each one that is not part of a character. */
void utf8_repair(struct buf *out, const uint8_t *bytes, size_t len);
