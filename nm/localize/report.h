/* Serves heddle.NodeProtocol.getDownloads. */
#pragma once

#include "nm/containers/containers.h"
#include "proto/downloads.pb-c.h"

void downloads_report(const struct containers *node, struct rpc_call *call);
