/* Reads containers' logs from disk. It blocks, and shares nothing, so it is for a worker thread. */
#pragma once

#include "common/buf.h"
#include "nm/logs/viewers.h"
#include "nm/settings.h"
#include "proto/heddle.pb-c.h"

enum log_writer { LOG_WRITER_UNKNOWN, LOG_WRITER_LIVE, LOG_WRITER_ENDED };

struct log_scan {
    struct folder_set roots;
    const Pb__ReadLogsRequest *request;
    enum log_writer *writers; /* For each cursor, as of before the scan. */
    int inotify_fd;           /* Live containers' folders are watched before they are read. -1 for none. */
    bool may_roll;            /* Files may be uploaded and deleted while their application runs. */
    const struct access *access;
    struct audience *audiences; /* For each cursor; NULL without ACLs. */
    struct identity reader;
    struct arena *call_arena; /* Keeps the reader's groups from one scan to the next. */

    struct arena arena; /* Holds the response. */
    Pb__ReadLogsResponse response;
    bool has_news;      /* A byte, or a complete container. */
    bool is_denied;     /* An application's ACL shuts the reader out. */
    bool is_blind;      /* A live container's folder could not be watched. */
    struct buf watches; /* Inotify's descriptors, as ints. */
};

void log_scan_run(struct log_scan *scan);
