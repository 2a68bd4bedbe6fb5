/* An episode's seed, purpose and parameters. */
#ifndef DRL_EPISODE_H
#define DRL_EPISODE_H

#include "protocol.h"

typedef struct {
    drlcouple_episode given;
    int turn;   /* of a test episode among the others */
    bool *read; /* for each parameter */
} drl_episode;

/* Names, packed one after the other. */
typedef struct {
    drl_buffer packed;
    size_t count;
} drl_names;

void drl_add_name(drl_names *names, const char *name);
/* Packs `key`, and the names as its value. */
bool drl_pack_names(const drl_names *names, const char *key, msgpack_packer *packer,
                    drl_failure *failure);

/* Copies them out of a "reset" into `zone`, which is cleared first. */
bool drl_read_episode(const drl_message *reset, msgpack_zone *zone, drl_episode *episode,
                      drl_failure *failure);
const drlcouple_param *drl_use_param(const drl_episode *episode, const char *name);
void drl_list_unread(const drl_episode *episode, drl_names *unread);
int drl_pick_start(const drl_episode *episode, int count, int held_out);

#endif
