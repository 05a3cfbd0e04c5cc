/* container-executor.cfg, in which YARN keeps the rules that only root may change. */
#pragma once

#include "common/config.h"

/* Adds the KEY=VALUE lines that come before its first section to `config`. A missing file adds nothing. */
int executor_file_load(const char *conf_dir, struct config *config, struct error *err);
