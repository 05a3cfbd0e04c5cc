#include "io/peer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "io/address.h"

int peer_lookup_open(struct error *err)
{
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    /* Once connected, it takes messages from nobody else. */
    if (fd >= 0 && connect(fd, (struct sockaddr *)&kernel, sizeof(kernel)) == 0)
        return fd;
    int rc = error_sys(err, -errno, "open a sock_diag socket, to tell which user a connection is from");
    cleanup_close(&fd);
    return rc;
}

/* Returns the family. A v4-mapped address is IPv4 to the kernel's tables. */
static uint8_t put_address(const union address *address, uint32_t out[4])
{
    if (address->any.sa_family == AF_INET) {
        out[0] = address->v4.sin_addr.s_addr;
    } else if (IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr)) {
        out[0] = address->v6.sin6_addr.s6_addr32[3];
    } else {
        memcpy(out, &address->v6.sin6_addr, sizeof(address->v6.sin6_addr));
        return AF_INET6;
    }
    return AF_INET;
}

/* The kernel answers during the send, with exactly one message. */
static int find_socket(int lookup_fd, const union address *own, const union address *remote,
                       struct inet_diag_msg *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {.nlmsg_len = sizeof(request),
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST},
        .body = {.sdiag_protocol = IPPROTO_TCP,
                 .idiag_states = UINT32_MAX,
                 .id = {.idiag_sport = htons(address_port(own)),
                        .idiag_dport = htons(address_port(remote)),
                        .idiag_if = own->any.sa_family == AF_INET6 ? own->v6.sin6_scope_id : 0,
                        .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    request.body.sdiag_family = put_address(own, request.body.id.idiag_src);
    put_address(remote, request.body.id.idiag_dst);

    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply;
    if (send(lookup_fd, &request, sizeof(request), 0) < 0)
        return -errno;
    ssize_t len = recv(lookup_fd, &reply, sizeof(reply), 0);
    if (len < 0)
        return -errno;
    if (len != sizeof(reply) || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
        reply.body.id.idiag_sport != request.body.id.idiag_sport ||
        reply.body.id.idiag_dport != request.body.id.idiag_dport)
        return -ENOENT;
    *found = reply.body;
    return 0;
}

static bool is_established(int fd)
{
    struct tcp_info info;
    socklen_t len = sizeof(info);
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len) == 0 && info.tcpi_state == TCP_ESTABLISHED;
}

int peer_user(int lookup_fd, int fd, uid_t *uid)
{
    union address own = {0}, peer = {0};
    socklen_t own_len = sizeof(own), peer_len = sizeof(peer);
    if (getsockname(fd, &own.any, &own_len) < 0 || getpeername(fd, &peer.any, &peer_len) < 0)
        return -errno;
    struct inet_diag_msg found = {0};
    int rc = find_socket(lookup_fd, &peer, &own, &found);
    if (rc < 0)
        return rc;
    /* A socket that its owner has closed has no inode, and claims to be root's. And only while our end lives
     * can the address pair not have passed to another connection. */
    if (found.idiag_state != TCP_ESTABLISHED || found.idiag_inode == 0 || !is_established(fd))
        return -ENOTCONN;
    *uid = found.idiag_uid;
    return 0;
}

struct peer_text peer_text(int fd)
{
    struct peer_text out = {"a peer that has gone"};
    union address peer = {0};
    socklen_t len = sizeof(peer);
    if (getpeername(fd, &peer.any, &len) < 0)
        return out;
    uint32_t bytes[4];
    char host[INET6_ADDRSTRLEN];
    int family = put_address(&peer, bytes);
    if (inet_ntop(family, bytes, host, sizeof(host)))
        snprintf(out.text, sizeof(out.text), family == AF_INET ? "%s:%u" : "[%s]:%u", host,
                 address_port(&peer));
    return out;
}
