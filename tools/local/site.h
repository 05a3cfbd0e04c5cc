/* The settings of a local cluster, and the conf folder that holds them.
 *
 * They come from --conf, or else from the folder's last `up`; then from --set; then from our defaults. Keys
 * that would tie the daemons to another cluster's addresses or disks are never taken from --conf. */
#pragma once

#include "common/config.h"
#include "tools/cli/command.h"
#include "tools/local/folder.h"

#define SITE_ORIGIN_UP "heddle up"
/* A file in conf/ that holds the path of the --conf that was copied, and is as old as the copy. */
#define SITE_SOURCE_NOTE ".source"

enum { SITE_FILE_COUNT = 4 };

struct site {
    const struct folder *folder;
    const char *source;                    /* The folder that files are taken from, or NULL. */
    bool source_is_foreign;                /* It is not the cluster's own. */
    struct config *files[SITE_FILE_COUNT]; /* NULL for one that the source lacks. */
    struct config *given;                  /* What --set and site_set gave, which wins. */
    struct config *previous;               /* The folder's settings before this `up`. */
    struct config *merged;                 /* What the daemons will see. */
    bool changed, installed;
};

#define AUTO_SITE __attribute__((cleanup(site_fini)))

/* Call site_fini even after a failure. */
int site_load(struct site *site, const struct folder *folder, const struct args *args, struct error *err);
void site_fini(struct site *site);

int site_set(struct site *site, const char *key, const char *value, struct error *err);

/* Writes conf/, if anything changed. The old one stays until site_commit removes it or site_revert puts it
 * back, so a bad setting is not remembered. */
int site_install(struct site *site, struct error *err);
void site_commit(struct site *site);
void site_revert(struct site *site);

/* Whether the key names an address, a disk or an account of the cluster that a file was written for. */
bool site_key_is_bound(const char *key);
/* Appends one <property>. -EINVAL if XML cannot hold it. */
int site_format_property(struct buf *xml, const struct config_item *item, struct error *err);
