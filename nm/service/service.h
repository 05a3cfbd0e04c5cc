/* The NodeManager's RPC port: ContainerManagementProtocol, under NM tokens, and heddle.NodeProtocol. */
#pragma once

#include "nm/containers/containers.h"
#include "nm/logs/reader.h"
#include "nm/service/keys.h"

struct service;

/* Borrows its arguments. */
int service_new(int listen_fd, struct containers *node, const struct node_keys *keys, struct log_reader *logs,
                struct service **service, struct error *err);
/* Free the log reader first. Accepts NULL. */
void service_free(struct service *service);
