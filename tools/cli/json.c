#include "tools/cli/json.h"

#include <errno.h>
#include <string.h>

#include "tools/cli/text.h"

json_t *json_bytes(const uint8_t *bytes, size_t len)
{
    AUTO_BUF struct buf valid = {0};
    utf8_repair(&valid, bytes, len);
    const char *text = buf_text(&valid);
    return valid.failed ? NULL : json_stringn(text, valid.len);
}

json_t *json_text(const char *text)
{
    return json_bytes((const uint8_t *)text, text ? strlen(text) : 0);
}

void json_push(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) < 0) {
        json_decref(*array);
        *array = NULL;
    }
}

int json_print(json_t *root, struct error *err)
{
    /* As ASCII, so that no control character reaches a terminal. Fifteen digits print 0.1 as 0.1. */
    AUTO_FREE char *text =
        root ? json_dumps(root, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)) : NULL;
    json_decref(root);
    if (!text)
        return error_sys(err, -ENOMEM, "format the report");
    puts(text);
    return 0;
}
