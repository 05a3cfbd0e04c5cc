/* The host in a node's id, which include lists, labels, racks and HDFS's block locations must agree with. */
#pragma once

#include "common/endpoint.h"

/* Renames `address` as a stock NodeManager would, to the canonical name of its IP address or else that
 * address. A wildcard stands for this host. Loopback, and a name that does not resolve, are kept. Blocks. */
int hostname_make_canonical(struct endpoint *address, struct error *err);
