/* What the kernel measured of a container, and its two wire forms.
 *
 * NodeStatus.packed_usage is a run of records. Each is a length byte and then protobuf varints: cluster time,
 * application, attempt and container number, source, cpu_ns, memory, peak memory and working set in KiB, and
 * cpu_millicores. A reader skips what follows those in a record, so later versions can add figures. */
#pragma once

#include "common/buf.h"
#include "common/ids.h"
#include "proto/cursor.h"
#include "proto/records.pb-c.h"

/* The values are those of UsageSource. */
enum usage_source { USAGE_NONE, USAGE_BPF, USAGE_CGROUP, USAGE_PROC };

struct usage {
    uint64_t cpu_ns; /* In all, with the processes that have exited. */
    uint64_t memory_bytes, peak_memory_bytes;
    uint64_t working_set_bytes; /* Smoothed, without page cache that can be reclaimed. */
    uint32_t cpu_millicores;    /* Smoothed; 1000 is one CPU-second a second. */
    enum usage_source source;
};

/* "bpf", "cgroup", "proc" or "none". */
const char *usage_source_name(enum usage_source source);

Pb__ContainerUsage *wire_usage(Pb__ContainerUsage *wire, const struct usage *usage);
/* The source is USAGE_NONE for a missing message. */
struct usage usage_from_wire(const Pb__ContainerUsage *wire);

void usage_pack(struct buf *out, struct container_id id, const struct usage *usage);
/* False at the end, and at a malformed record, which also fails the cursor. */
bool usage_unpack_next(struct cursor *in, struct container_id *id, struct usage *usage);
