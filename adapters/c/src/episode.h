/* An episode's seed, purpose and parameters. */
#ifndef DRL_EPISODE_H
#define DRL_EPISODE_H

#include "protocol.h"

/* Copies them out of a "reset" into `zone`, which is cleared first. */
bool drl_read_episode(const drl_message *reset, msgpack_zone *zone, drlcouple_episode *episode,
                      drl_failure *failure);

#endif
