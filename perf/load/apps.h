/* The applications of a run. Those that run have an unmanaged ApplicationMaster, which starts here. The
 * blocked ones among them are submitted first, so that a scheduler which goes by age must look past them. */
#pragma once

#include "perf/load/master.h"

struct apps;

/* `client` is a borrowed connection to the client service. Fails the run and returns NULL on failure. */
struct apps *apps_new(struct run *run, struct nodes *nodes, struct rpc_client *client);
void apps_free(struct apps *apps);

/* Submits those that have a master. */
void apps_submit(struct apps *apps);
struct master_census apps_census(const struct apps *apps);

/* The rest are for when every master has registered. */

/* Submits those that are to stay ACCEPTED. */
void apps_submit_accepted(struct apps *apps);
int64_t apps_unsubmitted(const struct apps *apps);
/* Kills those. */
void apps_kill_accepted(struct apps *apps);

/* The master of an application that is not blocked. They take turns as `turn` rises. */
struct master *apps_master(const struct apps *apps, int64_t turn);
void apps_each(const struct apps *apps, void (*visit)(struct master *master));
