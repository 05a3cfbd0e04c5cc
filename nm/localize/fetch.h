/* Brings one resource into the cache, in a child of the launcher that runs as the containers' user. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "nm/launcher/job.h"
#include "nm/settings.h"
#include "proto/records.pb-c.h"

/* The entry is built under this suffix, and renamed when it is whole. */
#define FETCH_UNFINISHED "_tmp"

/* Fails, naming the cause, for a resource that this NodeManager could never fetch. */
int fetch_check(const Pb__LocalResource *resource, struct error *err);
/* What the copy of a checked resource is called in its entry: the last part of its path. */
void fetch_copy_name(const Pb__LocalResource *resource, char name[NAME_MAX + 1]);

/* The daemon's side. `entry` is the folder to make. */
void fetch_plan(const Pb__LocalResource *resource, const char *entry, struct buf *plan);
/* The child's side. It changes the process's current folder. */
int fetch_run(const struct nm_settings *settings, int job_fd, struct cursor *plan, uint64_t *bytes,
              struct error *err);

/* Between fetch.c and the files that do its steps. */
struct fetch {
    const Pb__LocalResource *resource;
    mode_t file_mode, folder_mode;
    uint64_t bytes; /* Written so far. */
};

/* A place that resources come from. Another scheme is one more of these. */
struct source {
    const char *scheme;
    int (*check)(const Pb__URL *url, struct error *err);
    /* Verifies the timestamp and the visibility, and opens the file or folder to read. */
    int (*open)(const Pb__LocalResource *resource, struct error *err);
};

extern const struct source local_source;

/* Copies the file or folder that is open as `fd` to `name` in `dir_fd`. */
int fetch_copy(struct fetch *fetch, int fd, int dir_fd, const char *name, struct error *err);

enum archive_kind { ARCHIVE_KIND_ZIP, ARCHIVE_KIND_TAR };

/* Unpacks into the current folder: all entries, or the files whose whole name matches `pattern`. */
int fetch_unpack(struct fetch *fetch, int fd, enum archive_kind kind, const char *pattern, struct error *err);
