/* Sockets with SO_REUSEADDR may share a port as long as only one listens. So a bound, silent socket keeps the
 * port for the daemon. Another `heddle up` could share it too, so they also take turns through a name in the
 * abstract socket namespace, which vanishes with its holder. */
#include "tools/local/ports.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/clock.h"

enum { RECLAIM_PATIENCE_MS = 3000, RECLAIM_POLL_US = 5000 };

static int hold(struct ports *ports, const struct sockaddr *address, socklen_t len)
{
    if (ports->count == ARRAY_LEN(ports->fds))
        return -EMFILE;
    int on = 1, fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, address, len) < 0) {
        int rc = -errno;
        cleanup_close(&fd);
        return rc;
    }
    ports->fds[ports->count++] = fd;
    return 0;
}

int ports_claim(struct ports *ports, struct endpoint *address, struct error *err)
{
    struct sockaddr_in tcp = {.sin_family = AF_INET, .sin_port = htons(address->port)};
    const char *host = strcmp(address->host, "localhost") == 0 ? "127.0.0.1" : address->host;
    if (inet_pton(AF_INET, host, &tcp.sin_addr) != 1 || ntohl(tcp.sin_addr.s_addr) >> 24 != IN_LOOPBACKNET)
        return error_set(err, -EINVAL, "`heddle up` listens only on 127.x.x.x, not on %s", address->host);

    socklen_t len = sizeof(tcp);
    int rc = hold(ports, (struct sockaddr *)&tcp, len);
    if (rc == 0 && getsockname(ports->fds[ports->count - 1], (struct sockaddr *)&tcp, &len) < 0)
        rc = -errno;
    if (rc == 0) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "heddle-up-%.15s:%u", host,
                 ntohs(tcp.sin_port));
        rc = hold(ports, (struct sockaddr *)&name, sizeof(name));
    }
    if (rc < 0)
        return error_sys(err, rc, "listen on %s", endpoint_text(address).text);
    address->port = ntohs(tcp.sin_port);
    return 0;
}

int ports_reclaim(struct ports *ports, struct endpoint *address, struct error *err)
{
    size_t held = ports->count;
    int64_t deadline_ms = clock_monotonic_ms() + RECLAIM_PATIENCE_MS;
    int rc;
    while ((rc = ports_claim(ports, address, err)) == -EADDRINUSE && clock_monotonic_ms() < deadline_ms) {
        while (ports->count > held)
            close(ports->fds[--ports->count]);
        usleep(RECLAIM_POLL_US);
    }
    return rc;
}

void ports_release(struct ports *ports)
{
    while (ports->count > 0)
        close(ports->fds[--ports->count]);
}
