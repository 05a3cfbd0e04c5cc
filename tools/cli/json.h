/* Building and printing the output of --json. A NULL value stands for a lack of memory throughout: jansson
 * passes it up, and json_print reports it. */
#pragma once

#include <jansson.h>

#include "common/error.h"

/* A string, whatever the bytes: those that are not UTF-8 become U+FFFD. NULL gives "". */
json_t *json_text(const char *text);
json_t *json_bytes(const uint8_t *bytes, size_t len);
/* Takes `item`. On failure it frees *array and sets it to NULL. */
void json_push(json_t **array, json_t *item);
/* Takes `root`. */
int json_print(json_t *root, struct error *err);
