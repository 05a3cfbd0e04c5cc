/* libcurl, loaded when it is first needed. It brings some thirty libraries along, which would slow every
 * start of the `heddle` command and every fork of the NodeManager's launcher. */
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "common/error.h"

#define LIBCURL_FUNCTIONS(X)                                                                                 \
    X(easy_cleanup)                                                                                          \
    X(easy_getinfo)                                                                                          \
    X(easy_init)                                                                                             \
    X(easy_pause)                                                                                            \
    X(easy_setopt)                                                                                           \
    X(easy_strerror)                                                                                         \
    X(global_init)                                                                                           \
    X(multi_add_handle)                                                                                      \
    X(multi_cleanup)                                                                                         \
    X(multi_info_read)                                                                                       \
    X(multi_init)                                                                                            \
    X(multi_perform)                                                                                         \
    X(multi_poll)                                                                                            \
    X(multi_remove_handle)

struct libcurl {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    LIBCURL_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* Valid once libcurl_load has succeeded. */
extern struct libcurl libcurl;

int libcurl_load(struct error *err);
