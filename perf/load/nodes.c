#include "perf/load/nodes.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/table.h"
#include "perf/load/heartbeat.h"
#include "proto/convert.h"
#include "proto/token.h"

struct node {
    struct nodes *all;
    char host[INET_ADDRSTRLEN];
    struct resource size;
    struct rpc_client *rm; /* Borrowed from an earlier node, if they share. */
    struct master_key container_key, nm_key;
    int32_t response_id;
    int64_t token_sequence;
    bool registered, leaving, accepts_changes_only;
    struct containers containers;

    struct loop_timer beat;
    int64_t beat_ns;
    /* When the heartbeat in flight, and the one that waits for its reply, were due. Zero if there is none. */
    int64_t sent_due_ns, waiting_due_ns;
};

struct nodes {
    struct run *run;
    struct node *node;
    int64_t count, next; /* `next` is the next to register. */
    int64_t connections;
    struct table by_host;
    int port_fd, port;
    int64_t epoch_ns, epoch_wall_ms;
    struct buf statuses, usage, request; /* Scratch. */
};

static struct heartbeat describe(const struct node *node)
{
    int32_t used_mb = (int32_t)(node->containers.used.amount[RESOURCE_MEMORY] / 2);
    float used_cores = (float)node->containers.used.amount[RESOURCE_VCORES] / 2;
    return (struct heartbeat){
        .host = node->host,
        .port = node->all->port,
        .response_id = node->response_id,
        .health_checked_ms = node->all->epoch_wall_ms,
        .of_containers = {used_mb, used_mb, used_cores},
        .of_node = {used_mb + 1024, used_mb + 1024, used_cores + 0.25F},
        .token_sequence = node->token_sequence,
    };
}

static void send_request(struct node *node, const char *method, const ProtobufCMessageDescriptor *response,
                         rpc_done_fn *on_done)
{
    struct nodes *nodes = node->all;
    ProtobufCBinaryData request = {nodes->request.len, nodes->request.data};
    if (!node->rm || nodes->request.failed || nodes->statuses.failed || nodes->usage.failed ||
        rpc_client_call_raw(node->rm, method, request, response, on_done, node) < 0)
        run_fail(nodes->run, "out of memory");
    nodes->request.len = 0;
}

static Pb__MasterKey wire_key(struct master_key *key)
{
    Pb__MasterKey wire = PB__MASTER_KEY__INIT;
    PB_SET(&wire, key_id, key->id);
    PB_SET(&wire, bytes, ((ProtobufCBinaryData){key->len, key->bytes}));
    return wire;
}

static void take_key(struct node *node, struct master_key *key, const Pb__MasterKey *wire)
{
    if (wire ? master_key_set(key, wire->key_id, wire->bytes) < 0 : key->len == 0)
        run_fail(node->all->run, "node %s got no usable master key", node->host);
}

static rpc_done_fn on_heartbeat_reply;

static void send_heartbeat(struct node *node, int64_t due_ns)
{
    struct nodes *nodes = node->all;
    struct run *run = nodes->run;
    bool changes_only = run->phase->short_heartbeats;
    if (changes_only && !node->accepts_changes_only) {
        run_fail(run, "this ResourceManager does not accept heartbeat=short");
        return;
    }
    nodes->statuses.len = nodes->usage.len = 0;
    containers_announce(&node->containers, &nodes->statuses, changes_only ? &nodes->usage : NULL);

    Pb__MasterKey container_key = wire_key(&node->container_key), nm_key = wire_key(&node->nm_key);
    struct heartbeat heartbeat = describe(node);
    heartbeat.statuses = (ProtobufCBinaryData){nodes->statuses.len, nodes->statuses.data};
    heartbeat.container_key = &container_key;
    heartbeat.nm_key = &nm_key;
    heartbeat.changes_only = changes_only;
    heartbeat.packed_usage = (ProtobufCBinaryData){nodes->usage.len, nodes->usage.data};
    heartbeat_put(&nodes->request, &heartbeat);
    run->tally->counts[COUNT_HEARTBEAT_BYTES] += nodes->request.len;
    node->sent_due_ns = due_ns;
    send_request(node, "nodeHeartbeat", &pb__node_heartbeat_response__descriptor, on_heartbeat_reply);
}

/* False if a heartbeat is waiting already, which then serves for both. */
static bool want_heartbeat(struct node *node, int64_t due_ns)
{
    if (node->waiting_due_ns)
        return false;
    if (node->sent_due_ns)
        node->waiting_due_ns = due_ns;
    else
        send_heartbeat(node, due_ns);
    return true;
}

static void on_container_exit(struct containers *containers)
{
    struct node *node = CONTAINER_OF(containers, struct node, containers);
    node->all->run->tally->counts[COUNT_EXTRA_HEARTBEATS] += want_heartbeat(node, clock_monotonic_ns());
}

static void check_action(struct node *node, Pb__NodeAction action, const char *why)
{
    if (action != PB__NODE_ACTION__NORMAL)
        run_fail(node->all->run, "node %s was told to %s: %s", node->host,
                 action == PB__NODE_ACTION__RESYNC ? "register again" : "shut down", why ? why : "");
}

static void obey(struct node *node, const Pb__NodeHeartbeatResponse *reply)
{
    struct run *run = node->all->run;
    check_action(node, reply->nodeaction, reply->diagnostics_message);
    if (reply->response_id != ++node->response_id)
        run_fail(run, "node %s expected reply %d and got %d", node->host, node->response_id,
                 reply->response_id);
    int64_t interval_ms = reply->nextheartbeatinterval ? reply->nextheartbeatinterval : 1000;
    if (interval_ms != run->options->heartbeat_ms)
        run_fail(run, "the ResourceManager wants a heartbeat every %" PRId64 " ms, but --conf says %" PRId64,
                 interval_ms, run->options->heartbeat_ms);
    take_key(node, &node->container_key, reply->container_token_master_key);
    take_key(node, &node->nm_key, reply->nm_token_master_key);
    node->token_sequence = reply->tokensequenceno;
    containers_clean_up(&node->containers, reply);
}

static void send_unregister(struct node *node);

static void on_heartbeat_reply(void *context, const struct rpc_result *result)
{
    struct node *node = context;
    struct run *run = node->all->run;
    const Pb__NodeHeartbeatResponse *reply = run_response(run, result, node->host, "nodeHeartbeat");
    if (!reply)
        return;
    run->tally->counts[COUNT_HEARTBEATS]++;
    tally_time_since(run->tally, LATENCY_HEARTBEAT, node->sent_due_ns);
    if (!run->options->echo)
        obey(node, reply);

    int64_t waiting_due_ns = node->waiting_due_ns;
    node->sent_due_ns = node->waiting_due_ns = 0;
    if (waiting_due_ns)
        send_heartbeat(node, waiting_due_ns);
    else if (node->leaving)
        send_unregister(node);
}

static void on_beat(struct loop_timer *timer)
{
    struct node *node = CONTAINER_OF(timer, struct node, beat);
    struct run *run = node->all->run;
    tally_time_since(run->tally, LATENCY_LATENESS, node->beat_ns);
    int64_t interval_ns = run->options->heartbeat_ms * NS_PER_MS, every = run->phase->beat_every;
    if (every <= 1 || (node->beat_ns / interval_ns + (node - node->all->node)) % every == 0)
        run->tally->counts[COUNT_SKIPPED_HEARTBEATS] += !want_heartbeat(node, node->beat_ns);
    node->beat_ns += interval_ns;
    loop_timer_start_at_ns(run->loop, timer, node->beat_ns);
}

static void start_beating(struct node *node)
{
    struct nodes *nodes = node->all;
    int64_t interval_ns = nodes->run->options->heartbeat_ms * NS_PER_MS;
    int64_t slot_ns = nodes->epoch_ns + interval_ns / nodes->count * (node - nodes->node);
    node->beat_ns = slot_ns + (clock_monotonic_ns() - slot_ns + interval_ns) / interval_ns * interval_ns;
    loop_timer_start_at_ns(nodes->run->loop, &node->beat, node->beat_ns);
}

static void register_next(struct nodes *nodes);

static void on_registered(void *context, const struct rpc_result *result)
{
    struct node *node = context;
    struct nodes *nodes = node->all;
    const Pb__RegisterNodeManagerResponse *reply =
        run_response(nodes->run, result, node->host, "registerNodeManager");
    if (!reply)
        return;
    check_action(node, reply->nodeaction, reply->diagnostics_message);
    take_key(node, &node->container_key, reply->container_token_master_key);
    take_key(node, &node->nm_key, reply->nm_token_master_key);
    node->accepts_changes_only = reply->accepts_changes_only;
    node->registered = true;
    if (nodes->run->options->script)
        return;
    start_beating(node);
    register_next(nodes);
}

/* Nodes connect in order. */
static void connect_node(struct node *node)
{
    struct nodes *nodes = node->all;
    int64_t index = node - nodes->node;
    node->rm = index < nodes->connections ? run_connect(nodes->run, RM_SERVICE_TRACKER, NULL)
                                          : nodes->node[index % nodes->connections].rm;
}

static void send_registration(struct node *node, const struct resource *size)
{
    struct nodes *nodes = node->all;
    node->size = *size;
    struct heartbeat status = describe(node);
    heartbeat_put_registration(&nodes->request, &status, &(struct registration){nodes->port, *size, *size});
    connect_node(node);
    send_request(node, "registerNodeManager", &pb__register_node_manager_response__descriptor, on_registered);
}

static void register_next(struct nodes *nodes)
{
    if (nodes->next < nodes->count)
        send_registration(&nodes->node[nodes->next++], &nodes->run->options->node_size);
}

void nodes_add(struct nodes *nodes, const struct resource *size)
{
    struct node *node = &nodes->node[nodes->next++];
    send_registration(node, size);
    while (!node->registered && !nodes->run->failure.code)
        loop_turn(nodes->run->loop, -1);
}

void nodes_beat_in_turn(struct nodes *nodes, const int64_t *order)
{
    for (int64_t i = 0; i < nodes->run->options->nodes && !nodes->run->failure.code; i++) {
        int64_t index = order ? order[i] : i;
        if (index >= nodes->next)
            continue;
        struct node *node = &nodes->node[index];
        want_heartbeat(node, clock_monotonic_ns());
        while (node->sent_due_ns && !nodes->run->failure.code)
            loop_turn(nodes->run->loop, -1);
    }
}

void nodes_set_beating(struct nodes *nodes, bool is_on)
{
    for (struct node *node = nodes->node; node < nodes->node + nodes->next; node++) {
        if (is_on)
            start_beating(node);
        else
            loop_timer_cancel(nodes->run->loop, &node->beat);
    }
}

const char *nodes_host(const struct nodes *nodes, int64_t index)
{
    return nodes->node[index].host;
}

const char *nodes_rack(const struct nodes *nodes, int64_t index, struct arena *arena)
{
    int64_t rack_size = nodes->run->options->rack_size;
    return rack_size ? arena_printf(arena, "/rack%" PRId64, index / rack_size) : DEFAULT_RACK_NAME;
}

void nodes_end_oldest(struct nodes *nodes, int64_t turn)
{
    containers_end_oldest(&nodes->node[hash_more(3, (uint64_t)turn) % (uint64_t)nodes->count].containers);
}

void nodes_stop_container(struct nodes *nodes, int64_t index, struct container_id id)
{
    containers_stop(&nodes->node[index].containers, id);
}

void nodes_register(struct nodes *nodes)
{
    for (int64_t i = 0; i < MAX(nodes->run->options->join_window, 1); i++)
        register_next(nodes);
}

void nodes_beat_unregistered(struct nodes *nodes)
{
    const struct options *options = nodes->run->options;
    for (; nodes->next < nodes->count; nodes->next++) {
        struct node *node = &nodes->node[nodes->next];
        node->container_key = node->nm_key = (struct master_key){.id = INT32_MAX, .len = sizeof(uint64_t)};
        node->accepts_changes_only = true;
        for (int32_t i = 1; i <= options->containers_per_node; i++) {
            struct container_id id = {{{nodes->epoch_wall_ms, i}, 1}, nodes->next + 1};
            containers_start(&node->containers, id, &options->container_size, RUNS_FOR_EVER);
        }
        connect_node(node);
        start_beating(node);
    }
}

static void on_unregistered(void *context, const struct rpc_result *result)
{
    struct node *node = context;
    if (run_response(node->all->run, result, node->host, "unRegisterNodeManager"))
        node->registered = false;
}

static void send_unregister(struct node *node)
{
    Pb__NodeId id;
    Pb__UnRegisterNodeManagerRequest request = PB__UN_REGISTER_NODE_MANAGER_REQUEST__INIT;
    request.node_id = wire_node_id(&id, node->host, node->all->port);
    run_call(node->all->run, node->rm, "unRegisterNodeManager", &request.base,
             &pb__un_register_node_manager_response__descriptor, on_unregistered, node);
}

void nodes_unregister(struct nodes *nodes)
{
    for (struct node *node = nodes->node; node < nodes->node + nodes->count; node++) {
        loop_timer_cancel(nodes->run->loop, &node->beat);
        node->leaving = true;
        if (!node->sent_due_ns)
            send_unregister(node);
    }
}

static bool has_host(const void *node, const void *host)
{
    return strcmp(((const struct node *)node)->host, host) == 0;
}

int64_t nodes_find(const struct nodes *nodes, const Pb__NodeId *node_id)
{
    if (!node_id || !node_id->host || node_id->port != nodes->port)
        return -1;
    const struct node *node =
        table_find(&nodes->by_host, hash_string(node_id->host), has_host, node_id->host);
    return node ? node - nodes->node : -1;
}

void nodes_start_container(struct nodes *nodes, const Pb__NodeId *node_id, struct container_id id,
                           const struct resource *size, int64_t run_ms)
{
    struct run *run = nodes->run;
    const char *host = node_id && node_id->host ? node_id->host : "";
    int64_t index = nodes_find(nodes, node_id);
    if (index < 0) {
        run_fail(run, "%s is on \"%s\", which is not a node of this run", container_id_text(id).text, host);
        return;
    }
    struct node *node = &nodes->node[index];
    containers_start(&node->containers, id, size, run_ms);
    if (!resource_fits(&node->containers.used, &node->size))
        run_fail(run, "%s overfills node %s, which now holds %s", container_id_text(id).text, host,
                 resource_text(&resource_types_basic, &node->containers.used).text);
}

struct nodes_census nodes_census(const struct nodes *nodes)
{
    struct nodes_census census = {.fewest = INT64_MAX};
    for (const struct node *node = nodes->node; node < nodes->node + nodes->count; node++) {
        census.registered += node->registered;
        census.containers += node->containers.count;
        census.unannounced += node->containers.unannounced;
        census.fewest = MIN(census.fewest, node->containers.count);
        census.most = MAX(census.most, node->containers.count);
    }
    return census;
}

/* A ResourceManager may call a node, to stop a container. Holding the nodes' port without listening on it
 * keeps any server that takes all addresses off that port, so such a call is refused at once. */
static int reserve_port(struct nodes *nodes)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof(address);
    nodes->port_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (nodes->port_fd < 0 || bind(nodes->port_fd, (struct sockaddr *)&address, len) < 0 ||
        getsockname(nodes->port_fd, (struct sockaddr *)&address, &len) < 0)
        return -errno;
    nodes->run->node_port = nodes->port = ntohs(address.sin_port);
    return 0;
}

static int create_nodes(struct nodes *nodes, int64_t count)
{
    nodes->node = calloc((size_t)count, sizeof(*nodes->node));
    if (!nodes->node)
        return -ENOMEM;
    for (nodes->count = 0; nodes->count < count; nodes->count++) {
        struct node *node = &nodes->node[nodes->count];
        *node = (struct node){.all = nodes, .beat.on_due = on_beat};
        node->containers =
            (struct containers){.run = nodes->run, .host = node->host, .on_exit = on_container_exit};
        /* Loopback literals need no look-up, and with three digits in each part all are equally long. */
        unsigned i = (unsigned)nodes->count;
        snprintf(node->host, sizeof(node->host), "127.1%02u.1%02u.1%02u", i / 10000 % 100, i / 100 % 100,
                 i % 100);
        if (table_add(&nodes->by_host, hash_string(node->host), node) < 0)
            return -ENOMEM;
    }
    return 0;
}

struct nodes *nodes_new(struct run *run)
{
    struct nodes *nodes = malloc(sizeof(*nodes));
    int rc = -ENOMEM;
    if (nodes) {
        *nodes =
            (struct nodes){.run = run, .epoch_ns = clock_monotonic_ns(), .epoch_wall_ms = clock_wall_ms()};
        nodes->connections = run->options->node_connections ?: run->options->nodes;
        rc = reserve_port(nodes);
        if (rc == 0)
            rc = create_nodes(nodes, run->options->nodes);
    }
    if (rc == 0)
        return nodes;
    run_fail(run, "create the nodes: %s", strerror(-rc));
    nodes_free(nodes);
    return NULL;
}

void nodes_free(struct nodes *nodes)
{
    if (!nodes)
        return;
    for (int64_t i = 0; i < nodes->count; i++) {
        struct node *node = &nodes->node[i];
        containers_fini(&node->containers);
        loop_timer_cancel(nodes->run->loop, &node->beat);
        if (i < nodes->connections)
            rpc_client_free(node->rm);
    }
    cleanup_close(&nodes->port_fd);
    table_fini(&nodes->by_host);
    buf_fini(&nodes->statuses);
    buf_fini(&nodes->usage);
    buf_fini(&nodes->request);
    free(nodes->node);
    free(nodes);
}
