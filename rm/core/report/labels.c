/* Reports of node labels. */
#include <string.h>

#include "rm/core/handlers.h"

/* Without the default partition. */
#define EACH_LABEL(partition, core)                                                                          \
    for (const struct sched_partition *partition = partition_default(core); /* NOLINT */                     \
         ((partition) = scheduler_partition_next((core)->scheduler, partition));)

static char *label_of(struct arena *arena, const struct sched_partition *partition)
{
    return arena_strdup(arena, scheduler_partition_view(partition).label);
}

static const struct sched_partition *partition_if_active(const struct core *core, const struct node *node)
{
    return node_is_active(node) ? node_partition(core, node) : NULL;
}

void on_list_labels(struct core *core, struct call *call, const void *request UNUSED, void *response)
{
    Pb__GetClusterNodeLabelsResponse *reply = response;
    if (!PB_RESERVE(call->arena, reply, nodelabels, PARTITIONS_MAX))
        return;
    EACH_LABEL(partition, core)
    {
        Pb__NodeLabel label = PB__NODE_LABEL__INIT;
        label.name = label_of(call->arena, partition);
        PB_SET(&label, isexclusive, scheduler_partition_view(partition).is_exclusive);
        PB_APPEND(reply, nodelabels, arena_copy(call->arena, &label, sizeof(label)));
    }
}

void on_nodes_to_labels(struct core *core, struct call *call, const void *request UNUSED, void *response)
{
    Pb__GetNodesToLabelsResponse *reply = response;
    if (!PB_RESERVE(call->arena, reply, nodetolabels, SLICE_REPORTS))
        return;
    for (const struct node *node; (node = node_to_list(core, call, reply->n_nodetolabels));) {
        const struct sched_partition *partition = partition_if_active(core, node);
        Pb__NodeIdToLabels entry = PB__NODE_ID_TO_LABELS__INIT;
        if (!partition || !PB_RESERVE(call->arena, &entry, nodelabels, 1))
            continue;
        entry.nodeid = part_node_id(call->arena, node);
        PB_APPEND(&entry, nodelabels, label_of(call->arena, partition));
        PB_APPEND(reply, nodetolabels, arena_copy(call->arena, &entry, sizeof(entry)));
    }
}

void on_labels_to_nodes(struct core *core, struct call *call, const void *request, void *response)
{
    const Pb__GetLabelsToNodesRequest *in = request;
    Pb__GetLabelsToNodesResponse *reply = response;
    if (!PB_RESERVE(call->arena, reply, labelstonodes, PARTITIONS_MAX))
        return;
    EACH_LABEL(partition, core)
    {
        bool is_wanted = in->n_nodelabels == 0;
        for (size_t i = 0; i < in->n_nodelabels; i++)
            is_wanted |= strcmp(in->nodelabels[i], scheduler_partition_view(partition).label) == 0;
        Pb__LabelsToNodeIds entry = PB__LABELS_TO_NODE_IDS__INIT;
        if (!is_wanted || !PB_RESERVE(call->arena, &entry, nodeid, core->nodes.count))
            continue;
        entry.nodelabels = label_of(call->arena, partition);
        LIST_EACH(node, &core->nodes_by_age, struct node, in_core) {
            if (partition_if_active(core, node) == partition)
                PB_APPEND(&entry, nodeid, part_node_id(call->arena, node));
        }
        if (entry.n_nodeid > 0)
            PB_APPEND(reply, labelstonodes, arena_copy(call->arena, &entry, sizeof(entry)));
    }
}
