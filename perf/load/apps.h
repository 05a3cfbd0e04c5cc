/* The applications of a run: each is submitted with an unmanaged ApplicationMaster, which then starts here.
 * The blocked ones are submitted first, so that a scheduler which goes by age must look past them. */
#pragma once

#include "perf/load/master.h"

struct apps;

/* `client` is a borrowed connection to the client service. Fails the run and returns NULL on failure. */
struct apps *apps_new(struct run *run, struct nodes *nodes, struct rpc_client *client);
void apps_free(struct apps *apps);

void apps_submit(struct apps *apps);
struct master_census apps_census(const struct apps *apps);

/* The rest are for when every master has registered. */

/* The master of an application that is not blocked. They take turns as `turn` rises. */
struct master *apps_master(const struct apps *apps, int64_t turn);
void apps_each(const struct apps *apps, void (*visit)(struct master *master));
