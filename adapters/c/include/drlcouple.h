/* libdrlcouple: the solver's end of the drlcouple protocol.
 * SPDX-License-Identifier: MIT
 *
 *     drlcouple_link *link = drlcouple_new();
 *     drlcouple_box(link, "jet", 0, NULL, &low, &high, 1);
 *     drlcouple_connect(link, NULL, interval);
 *     while (drlcouple_next_episode(link, &episode) == DRLCOUPLE_OK) {
 *         reset(episode.seed);
 *         for (;;) {
 *             drlcouple_signal(link, "p", DRLCOUPLE_F64, 1, &probes, p);
 *             if (drlcouple_exchange(link, DRLCOUPLE_RUNNING) != DRLCOUPLE_OK) break;
 *             drlcouple_control(link, "jet", DRLCOUPLE_F64, 0, NULL, &jet);
 *             advance(jet);
 *         }
 *     }
 *     if (drlcouple_message(link)) fprintf(stderr, "%s\n", drlcouple_message(link));
 *     return drlcouple_close(link, NULL) != DRLCOUPLE_OK;
 *
 * A call that fails returns a negative status, and so does every later call on that link: nothing
 * is exchanged after a mistake, whether or not its status was checked.
 *
 * Arrays are contiguous and in C order. A scalar has rank 0, and its shape may be NULL. Names and
 * texts are UTF-8. Arguments are copied before a call returns. One thread at a time may use a link.
 */
#ifndef DRLCOUPLE_H
#define DRLCOUPLE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

#define DRLCOUPLE_MAX_RANK 15

typedef struct drlcouple_link drlcouple_link;

typedef enum {
    DRLCOUPLE_OK = 0,
    DRLCOUPLE_OVER = 1,            /* not an error: the episode is over, or the run is */
    DRLCOUPLE_ERROR_USAGE = -1,    /* a bad argument, or a call out of order */
    DRLCOUPLE_ERROR_LINK = -2,     /* the server cannot be found, refuses the keys, or is gone */
    DRLCOUPLE_ERROR_REFUSED = -3,  /* the server sent an error */
    DRLCOUPLE_ERROR_PROTOCOL = -4, /* the server's answer is malformed */
    DRLCOUPLE_ERROR_MEMORY = -5
} drlcouple_status;

typedef enum {
    DRLCOUPLE_F64, /* double */
    DRLCOUPLE_F32, /* float */
    DRLCOUPLE_I64, /* int64_t */
    DRLCOUPLE_I32, /* int32_t */
    DRLCOUPLE_U8,  /* uint8_t */
    DRLCOUPLE_I16, /* int16_t */
    DRLCOUPLE_I8,  /* int8_t */
    DRLCOUPLE_U64, /* uint64_t */
    DRLCOUPLE_U32, /* uint32_t */
    DRLCOUPLE_U16, /* uint16_t */
    DRLCOUPLE_BOOL /* bool: one byte that is 0 or 1 */
} drlcouple_type;

typedef enum {
    DRLCOUPLE_RUNNING,    /* the server decides when the episode ends */
    DRLCOUPLE_TERMINATED, /* a final state: nothing follows it */
    DRLCOUPLE_TRUNCATED,  /* a time limit: the flow could have gone on */
    DRLCOUPLE_DIVERGED    /* the solution blew up */
} drlcouple_end;

/* A parameter of an episode. A number, or a boolean as 0 or 1, is a list of one value. */
typedef struct {
    const char *name;
    const char *text; /* NULL unless the parameter is a string */
    const double *values;
    size_t count;
} drlcouple_param;

/* Its pointers hold until the next drlcouple_next_episode or drlcouple_close. */
typedef struct {
    int seed;            /* 0 to 2^31 - 1 */
    const char *purpose; /* "train", "validate" or "test" */
    const drlcouple_param *params;
    size_t param_count;
} drlcouple_episode;

/* Copies `size` bytes (at most 2^30) from the root's `data` into every other rank's, as MPI_Bcast
 * does. Calls come in pairs. The other ranks spend their wait for the server in the first, so it
 * should sleep rather than spin. drlcouple_mpi.h has one for MPI. */
typedef void drlcouple_broadcast(void *data, size_t size, void *context);

/* For a broadcast to call between polls, given the seconds that it has waited so far. It sleeps a
 * tenth of that and at most 10 ms, which frees the core and adds little delay. */
void drlcouple_sleep(double waited);

/* After: a link with no controls, not yet connected, to be freed by drlcouple_close. Without
 * memory it is NULL, which every call accepts and reports as DRLCOUPLE_ERROR_MEMORY. */
drlcouple_link *drlcouple_new(void);

/* For a parallel solver: make this link one of a group, of which only the root talks to the server.
 * Before: not connected. Every rank declares the same controls, and exactly one is the root.
 * After: drlcouple_connect, drlcouple_next_episode and drlcouple_exchange are collective. Through
 * them every rank gets the episodes, the controls, and any error of the server or of the root's
 * link. Only the root's signals and `end` count. No other call waits for another rank. */
drlcouple_status drlcouple_share(drlcouple_link *link, int is_root, drlcouple_broadcast *broadcast,
                                 void *context);

/* Declare a continuous control, in the solver's own units.
 * Before: not connected; the name is new. `low` and `high` each hold `bounds` finite numbers with
 * low < high, where `bounds` is 1 or the number of values in `shape`. */
drlcouple_status drlcouple_box(drlcouple_link *link, const char *name, int rank,
                               const size_t *shape, const double *low, const double *high,
                               size_t bounds);

/* Declare a discrete control, each value of which is one of 0 ... n - 1.
 * Before: not connected; the name is new; 2 <= n <= 65536. */
drlcouple_status drlcouple_choice(drlcouple_link *link, const char *name, int rank,
                                  const size_t *shape, int n);

/* Say which value of a control means no control. The baseline holds it.
 * Before: not connected; the control is declared, and has no neutral value yet. `values` holds
 * `count` values that the control can take, where `count` is 1 or its number of values. */
drlcouple_status drlcouple_neutral(drlcouple_link *link, const char *name, const double *values,
                                   size_t count);

/* Name all the parameters that the solver can read; any other is then an error at once. Without
 * this call, it is an error when drlcouple_find_param is not asked for one in a whole episode. That
 * cannot be told for a shared link, whose ranks may each read others.
 * Before: not connected. */
drlcouple_status drlcouple_params(drlcouple_link *link, const char *const *names, size_t count);

/* Greet the server, and wait until it offers an episode or says stop. `server` is the path of the
 * connection file, or NULL for $DRLCOUPLE_SERVER. `interval` is the simulated time between
 * controls, or 0 if there is no such time.
 * Before: not connected; at least one control is declared.
 * After OK: call drlcouple_next_episode. */
drlcouple_status drlcouple_connect(drlcouple_link *link, const char *server, double interval);

/* Begin the next episode. If one is still running, it ends at its last exchange, marked as short.
 * Before: connected.
 * After OK: `episode` is filled in, unless it is NULL. Reset the solver, then signal and exchange.
 * After OVER: the run is over. Close the link and exit with status 0. */
drlcouple_status drlcouple_next_episode(drlcouple_link *link, drlcouple_episode *episode);

/* The current episode's parameter of that name, or NULL if it has none. It counts as read. */
const drlcouple_param *drlcouple_find_param(const drlcouple_link *link, const char *name);

/* Which of `count` stored start states the current episode plays. Test episodes play the last
 * `held_out` in turn, or if that is 0 the last quarter, rounded up. For other episodes the seed picks
 * one of the rest. A single start serves all.
 * Before: an episode has begun; 0 <= held_out <= count; 0 < count.
 * Returns 0 ... count - 1. After a mistake that is 0, and the link has failed. */
int drlcouple_pick_start(drlcouple_link *link, int count, int held_out);

/* Add a signal to the next exchange. Ranks other than the root need not call it.
 * Before: an episode has begun; the name has not been signalled since the last exchange. */
drlcouple_status drlcouple_signal(drlcouple_link *link, const char *name, drlcouple_type type,
                                  int rank, const size_t *shape, const void *values);

/* Send the signals, and wait for the answer for as long as the server lives.
 * Before: an episode has begun.
 * After OK: read the controls with drlcouple_control, and advance one interval.
 * After OVER: the episode is over. Call drlcouple_next_episode; a solver that cannot reset closes
 * the link and exits with status 0 instead. Further exchanges send nothing and return OVER. */
drlcouple_status drlcouple_exchange(drlcouple_link *link, drlcouple_end end);

/* Copy a control into `values`, an array of the given type and shape.
 * Before: the last exchange returned OK. The shape is the declared one, or a flat one (rank 0 or 1)
 * with as many values. A box is read as F64 or F32, a choice as any type that holds its options. */
drlcouple_status drlcouple_control(drlcouple_link *link, const char *name, drlcouple_type type,
                                   int rank, const size_t *shape, void *values);

/* What went wrong, or NULL if no call has failed. It holds until drlcouple_close. */
const char *drlcouple_message(const drlcouple_link *link);

/* Say goodbye and free the link. `error` is NULL, or says why the solver cannot go on; the server
 * shows it, and a running episode counts as diverged. If it is NULL and a call has failed, that
 * call's message is sent. An error is delivered even if the link was never connected, so that a
 * fault in the solver's set-up reaches the user.
 * It is not collective, and only the root says goodbye: after an error that the other ranks cannot
 * know of, close the link and abort them (MPI_Abort).
 * After: the link is gone. Returns OK, or the status of the call that failed. */
drlcouple_status drlcouple_close(drlcouple_link *link, const char *error);

/* As drlcouple_close with no error, and tell the server why the solver leaves, such as why it
 * cannot reset. `drlcouple check` shows the reason. It may be NULL.
 * After: the link is gone. Returns OK, or the status of the call that failed. */
drlcouple_status drlcouple_leave(drlcouple_link *link, const char *reason);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
