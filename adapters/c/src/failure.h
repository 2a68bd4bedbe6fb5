/* The first thing that went wrong on a link. */
#ifndef DRL_FAILURE_H
#define DRL_FAILURE_H

#include <stdbool.h>

#include "drlcouple.h"

typedef struct {
    drlcouple_status status;
    char message[4096];
} drl_failure;

/* Both keep an earlier failure, and return false so that a caller can return their result. */
bool drl_fail(drl_failure *failure, drlcouple_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool drl_out_of_memory(drl_failure *failure);

#define drl_misused(failure, ...) drl_fail(failure, DRLCOUPLE_ERROR_USAGE, __VA_ARGS__)
#define drl_malformed(failure, ...) \
    drl_fail(failure, DRLCOUPLE_ERROR_PROTOCOL, "bad answer from the server: " __VA_ARGS__)

#endif
