#include "io/remote/libcurl.h"

#include <dlfcn.h>
#include <errno.h>

struct libcurl libcurl;

int libcurl_load(struct error *err)
{
    static bool is_loaded;
    if (is_loaded)
        return 0;
    void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    bool is_whole = library != NULL;
#define FIND(name) is_whole = is_whole && (libcurl.name = dlsym(library, "curl_" #name));
    LIBCURL_FUNCTIONS(FIND)
#undef FIND
    if (!is_whole)
        return error_set(err, -ELIBACC, "cannot load libcurl (Debian's package libcurl4): %s", dlerror());
    CURLcode code = libcurl.global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK)
        return error_set(err, -ELIBACC, "cannot start libcurl: %s", libcurl.easy_strerror(code));
    is_loaded = true;
    return 0;
}
