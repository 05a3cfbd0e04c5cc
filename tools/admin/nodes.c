/* The actions on nodes: their sizes and their labels. */
#include <string.h>

#include "tools/admin/actions.h"
#include "tools/cli/grid.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"

static int find_node(const struct session *session, const char *name, const Pb__NodeReport **node,
                     struct error *err)
{
    const Pb__GetClusterNodesResponse *list;
    int rc = query_nodes(session, false, session->arena, &list, err);
    if (rc < 0)
        return rc;
    for (size_t i = 0; i < list->n_nodereports; i++) {
        *node = list->nodereports[i];
        if ((*node)->capability && strcmp(node_text((*node)->nodeid).text, name) == 0)
            return 0;
    }
    return error_set(err, -ENOENT, "there is no node %s; `heddle nodes` lists them", name);
}

/* What is not given stays, other resource types included. */
int resize_node(const struct session *session, const struct args *args, const char *const *words,
                size_t count UNUSED, struct error *err)
{
    const char *memory = args_value(args, "--memory");
    int64_t memory_mb = -1, vcores = -1;
    if (memory && memory_parse(memory, &memory_mb) < 0)
        return error_set(err, BAD_USAGE, "--memory takes a size such as 64g, not \"%s\"", memory);
    int rc = args_number(args, "--vcores", 0, INT32_MAX, &vcores, err);
    if (rc == 0 && memory_mb < 0 && vcores < 0)
        rc = error_set(err, BAD_USAGE, "resize needs --memory or --vcores");
    const Pb__NodeReport *node = NULL;
    if (rc < 0 || (rc = find_node(session, words[0], &node, err)) < 0)
        return rc;

    Pb__Resource *size = node->capability;
    size->memory = memory_mb < 0 ? size->memory : memory_mb;
    size->virtual_cores = vcores < 0 ? size->virtual_cores : (int32_t)vcores;
    for (size_t i = 0; i < size->n_resource_value_map; i++) {
        Pb__ResourceInformation *entry = size->resource_value_map[i];
        if (strcmp(entry->key, "memory-mb") == 0 || strcmp(entry->key, "vcores") == 0)
            entry->value = entry->key[0] == 'm' ? size->memory : size->virtual_cores;
    }
    Pb__Admin__ResourceOption option = PB__ADMIN__RESOURCE_OPTION__INIT;
    option.resource = size;
    PB_SET(&option, over_commit_timeout, -1);
    Pb__Admin__NodeResourceMap change = PB__ADMIN__NODE_RESOURCE_MAP__INIT, *changes = &change;
    change.node_id = node->nodeid;
    change.resource_option = &option;
    Pb__Admin__UpdateNodeResourceRequest request = PB__ADMIN__UPDATE_NODE_RESOURCE_REQUEST__INIT;
    request.node_resource_map = &changes;
    request.n_node_resource_map = 1;
    rc = admin_call(session, "updateNodeResource", &request.base,
                    &pb__admin__update_node_resource_response__descriptor, NULL, err);
    if (rc == 0)
        say("%s has %s and %d vcores.", words[0], megabytes_text(size->memory).text, size->virtual_cores);
    return rc;
}

static bool has_label(const Pb__NodeReport *node, const Pb__NodeLabel *label)
{
    return node->n_node_labels > 0 && strcmp(node->node_labels[0], text_or_empty(label->name)) == 0;
}

static int print_labels_json(const Pb__GetClusterNodeLabelsResponse *list,
                             const Pb__GetClusterNodesResponse *nodes, struct error *err)
{
    json_t *labels = json_array();
    for (size_t i = 0; i < list->n_nodelabels; i++) {
        const Pb__NodeLabel *label = list->nodelabels[i];
        json_t *ids = json_array();
        for (size_t n = 0; n < nodes->n_nodereports; n++)
            if (has_label(nodes->nodereports[n], label))
                json_push(&ids, json_text(node_text(nodes->nodereports[n]->nodeid).text));
        json_push(&labels, json_pack("{so sb so}", "name", json_text(label->name), "exclusive",
                                     label->isexclusive, "nodes", ids));
    }
    return json_print(json_pack("{so}", "labels", labels), err);
}

int list_labels(const struct session *session, const struct args *args, const char *const *words UNUSED,
                size_t count UNUSED, struct error *err)
{
    Pb__GetClusterNodeLabelsRequest request = PB__GET_CLUSTER_NODE_LABELS_REQUEST__INIT;
    const Pb__GetClusterNodeLabelsResponse *list;
    const Pb__GetClusterNodesResponse *nodes;
    int rc = session_call(session, SESSION_YARN, "getClusterNodeLabels", &request.base,
                          &pb__get_cluster_node_labels_response__descriptor, session->arena, &list, err);
    if (rc < 0 || (rc = query_nodes(session, true, session->arena, &nodes, err)) < 0)
        return rc;
    if (args_value(args, "--json"))
        return print_labels_json(list, nodes, err);
    AUTO_GRID struct grid grid;
    grid_init(&grid, "LABEL|KIND|NODES");
    for (size_t i = 0; i < list->n_nodelabels; i++) {
        AUTO_BUF struct buf ids = {0};
        for (size_t n = 0; n < nodes->n_nodereports; n++)
            if (has_label(nodes->nodereports[n], list->nodelabels[i]))
                buf_printf(&ids, "%s%s", ids.len ? " " : "", node_text(nodes->nodereports[n]->nodeid).text);
        grid_text(&grid, list->nodelabels[i]->name);
        grid_text(&grid, list->nodelabels[i]->isexclusive ? "exclusive" : "shared");
        grid_text(&grid, buf_text(&ids));
    }
    return grid_print(&grid, stdout, err);
}

int add_labels(const struct session *session, const struct args *args, const char *const *words, size_t count,
               struct error *err)
{
    Pb__Admin__AddToClusterNodeLabelsRequest request = PB__ADMIN__ADD_TO_CLUSTER_NODE_LABELS_REQUEST__INIT;
    request.nodelabels = ARENA_ARRAY(session->arena, Pb__NodeLabel *, count);
    for (size_t i = 0; request.nodelabels && i < count; i++) {
        Pb__NodeLabel label = PB__NODE_LABEL__INIT;
        label.name = (char *)words[i];
        PB_SET(&label, isexclusive, !args_value(args, "--shared"));
        request.nodelabels[request.n_nodelabels++] = arena_copy(session->arena, &label, sizeof(label));
    }
    if (session->arena->failed)
        return error_sys(err, -ENOMEM, "add labels");
    return admin_call(session, "addToClusterNodeLabels", &request.base,
                      &pb__admin__add_to_cluster_node_labels_response__descriptor, NULL, err);
}

int remove_labels(const struct session *session, const struct args *args UNUSED, const char *const *words,
                  size_t count, struct error *err)
{
    Pb__Admin__RemoveFromClusterNodeLabelsRequest request =
        PB__ADMIN__REMOVE_FROM_CLUSTER_NODE_LABELS_REQUEST__INIT;
    request.nodelabels = (char **)words;
    request.n_nodelabels = count;
    return admin_call(session, "removeFromClusterNodeLabels", &request.base,
                      &pb__admin__remove_from_cluster_node_labels_response__descriptor, NULL, err);
}

struct labelling {
    Pb__NodeIdToLabels entry;
    Pb__NodeId id;
    struct endpoint node;
    const char *label;
};

int label_nodes(const struct session *session, const struct args *args, const char *const *words,
                size_t count, struct error *err)
{
    Pb__Admin__ReplaceLabelsOnNodeRequest request = PB__ADMIN__REPLACE_LABELS_ON_NODE_REQUEST__INIT;
    struct labelling *all = ARENA_ARRAY(session->arena, struct labelling, count);
    request.nodetolabels = ARENA_ARRAY(session->arena, Pb__NodeIdToLabels *, count);
    if (!all || !request.nodetolabels)
        return error_sys(err, -ENOMEM, "label nodes");
    for (struct labelling *one = all; one < all + count; one++) {
        const char *node;
        int rc = args_split(args, "label-nodes", words[one - all], &node, &one->label, err);
        if (rc < 0)
            return rc;
        if (endpoint_parse(node, 0, &one->node) < 0)
            return error_set(err, BAD_USAGE, "\"%s\" is not HOST or HOST:PORT", node);
        pb__node_id_to_labels__init(&one->entry);
        one->entry.nodeid = wire_node_id(&one->id, one->node.host, one->node.port);
        one->entry.nodelabels = (char **)&one->label;
        one->entry.n_nodelabels = *one->label != '\0';
        request.nodetolabels[request.n_nodetolabels++] = &one->entry;
    }
    /* A mistyped host would otherwise be taken for one that is yet to register. */
    PB_SET(&request, failonunknownnodes, true);
    return admin_call(session, "replaceLabelsOnNodes", &request.base,
                      &pb__admin__replace_labels_on_node_response__descriptor, NULL, err);
}
