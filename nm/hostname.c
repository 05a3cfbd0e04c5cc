#include "nm/hostname.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

/* Hadoop's scripts tell Java to prefer IPv4. */
static struct addrinfo *resolve(const char *host)
{
    struct addrinfo *found, hints = {.ai_flags = AI_CANONNAME, .ai_family = AF_INET};
    if (getaddrinfo(host, NULL, &hints, &found) == 0)
        return found;
    hints.ai_family = AF_INET6;
    return getaddrinfo(host, NULL, &hints, &found) == 0 ? found : NULL;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static bool leads_to(const char *name, const struct addrinfo *wanted)
{
    struct addrinfo *found = resolve(name);
    bool is_among = false;
    for (const struct addrinfo *one = found; one && !is_among; one = one->ai_next)
        is_among = one->ai_addrlen == wanted->ai_addrlen &&
                   memcmp(one->ai_addr, wanted->ai_addr, one->ai_addrlen) == 0;
    if (found)
        freeaddrinfo(found);
    return is_among;
}

int hostname_make_canonical(struct endpoint *address, struct error *err)
{
    bool is_wildcard = strcmp(address->host, "0.0.0.0") == 0 || strcmp(address->host, "::") == 0;
    if (is_wildcard && gethostname(address->host, sizeof(address->host) - 1) < 0)
        return error_sys(err, -errno, "get this host's name");
    struct addrinfo *found = resolve(address->host);
    if (!found)
        return 0;
    char name[sizeof(address->host)];
    if (is_loopback(found->ai_addr)) {
        if (is_wildcard)
            endpoint_set(address, found->ai_canonname, address->port);
    } else if ((getnameinfo(found->ai_addr, found->ai_addrlen, name, sizeof(name), NULL, 0, NI_NAMEREQD) ==
                    0 &&
                leads_to(name, found)) ||
               getnameinfo(found->ai_addr, found->ai_addrlen, name, sizeof(name), NULL, 0, NI_NUMERICHOST) ==
                   0) {
        endpoint_set(address, name, address->port);
    }
    freeaddrinfo(found);
    return 0;
}
