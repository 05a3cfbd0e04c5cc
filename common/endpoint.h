/* Network addresses as the configuration names them. Nothing here looks a name up. */
#pragma once

#include "common/config.h"

struct endpoint {
    char host[256];
    uint16_t port;
};

struct endpoint_text {
    char text[272];
};

/* Reads "host", "host:port" or "[v6]:port". Zero or -EINVAL. */
int endpoint_parse(const char *text, uint16_t default_port, struct endpoint *endpoint);
/* Zero, or -EINVAL if `host` is NULL, empty or too long, or `port` is out of range. */
int endpoint_set(struct endpoint *endpoint, const char *host, int64_t port);
struct endpoint_text endpoint_text(const struct endpoint *endpoint);

/* The address under `key`. If that is unset, the host under `host_key` with `default_port`. */
int endpoint_from_config(struct config *config, const char *key, const char *host_key, uint16_t default_port,
                         struct endpoint *endpoint, struct error *err);
/* Replaces the host with the value of `bind_host_key`, if that is set. */
int endpoint_apply_bind_host(struct config *config, const char *bind_host_key, struct endpoint *endpoint,
                             struct error *err);

enum rm_service {
    RM_SERVICE_CLIENT,
    RM_SERVICE_SCHEDULER,
    RM_SERVICE_TRACKER,
    RM_SERVICE_ADMIN,
    RM_SERVICE_COUNT
};

struct rm_service_address {
    const char *key;
    uint16_t default_port;
};

extern const struct rm_service_address rm_service_addresses[RM_SERVICE_COUNT];

/* Where the ResourceManager offers `service`. */
int endpoint_of_rm(struct config *config, enum rm_service service, struct endpoint *endpoint,
                   struct error *err);
