/* How frames reach the server: one request at a time over a DEALER socket. */
#ifndef DRL_CHANNEL_H
#define DRL_CHANNEL_H

#include "protocol.h"

typedef struct drl_channel drl_channel;

/* `server` is the connection file, or NULL for $DRLCOUPLE_SERVER. Returns NULL if it fails. */
drl_channel *drl_open_channel(const char *server, drl_failure *failure);

/* Sends a frame and waits for its answer, which holds until the channel is next used. */
bool drl_request(drl_channel *channel, drl_bytes frame, drl_bytes *answer, drl_failure *failure);

/* Both arguments may be NULL. */
void drl_close_channel(drl_channel *channel, const drl_bytes *goodbye);

#endif
