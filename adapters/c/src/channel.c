#include "channel.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zmq.h>

#define SERVER_VARIABLE "DRLCOUPLE_SERVER"
#define LINK_CUT_VARIABLE "DRLCOUPLE_LINK_CUT"
#define MONITOR_ENDPOINT "inproc://monitor"
#define unlinked(failure, ...) drl_fail(failure, DRLCOUPLE_ERROR_LINK, __VA_ARGS__)

enum {
    REFUSED = ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
              ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL,
    WATCH_MS = 100,
    LINGER_MS = 1000
};

struct drl_channel {
    void *context, *socket, *monitor;
    zmq_msg_t answer;
    char endpoint[1024];
};

static bool set_options(void *socket) {
    static const int options[][2] = {
        {ZMQ_LINGER, 0},
        {ZMQ_RCVTIMEO, WATCH_MS},
        /* A reconnected socket could be talking to another server. Switching reconnection off
         * would drop an unread "stop", so it is put off for longer than any link lasts. */
        {ZMQ_RECONNECT_IVL, 1000000000},
        {ZMQ_CONNECT_TIMEOUT, 30000},
        {ZMQ_HEARTBEAT_IVL, 5000},
        {ZMQ_HEARTBEAT_TIMEOUT, 60000},
    };
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (zmq_setsockopt(socket, options[i][0], &options[i][1], sizeof(int))) return false;
    return true;
}

static bool make_sockets(drl_channel *channel, drl_failure *failure) {
    const int events = ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED | REFUSED;
    const bool made = (channel->context = zmq_ctx_new()) &&
                      (channel->socket = zmq_socket(channel->context, ZMQ_DEALER)) &&
                      set_options(channel->socket) &&
                      !zmq_socket_monitor(channel->socket, MONITOR_ENDPOINT, events) &&
                      (channel->monitor = zmq_socket(channel->context, ZMQ_PAIR)) &&
                      !zmq_connect(channel->monitor, MONITOR_ENDPOINT);
    return made || unlinked(failure, "cannot make a socket: %s", zmq_strerror(errno));
}

static bool bad_entry(drl_failure *failure) {
    return unlinked(failure, "the connection file has a bad endpoint or key: %s",
                    zmq_strerror(errno));
}

static bool use_entry(drl_channel *channel, const char *key, const char *value) {
    if (!strcmp(key, "endpoint"))
        snprintf(channel->endpoint, sizeof channel->endpoint, "%s", value);
    const int option = !strcmp(key, "server_key")   ? ZMQ_CURVE_SERVERKEY
                       : !strcmp(key, "public_key") ? ZMQ_CURVE_PUBLICKEY
                       : !strcmp(key, "secret_key") ? ZMQ_CURVE_SECRETKEY
                                                    : 0;
    return !option || !*value || !zmq_setsockopt(channel->socket, option, value, strlen(value));
}

static bool connect_by_file(drl_channel *channel, const char *path, drl_failure *failure) {
    if (!path || !*path) path = getenv(SERVER_VARIABLE);
    if (!path || !*path)
        return unlinked(failure, SERVER_VARIABLE " is not set. Start this solver with `drlcouple "
                                 "train`, or set the variable as `drlcouple serve` prints it.");
    FILE *file = fopen(path, "r");
    if (!file)
        return unlinked(failure, "cannot read the connection file %s: %s. Is the server running?",
                        path, strerror(errno));
    bool usable = true;
    char line[sizeof channel->endpoint];
    while (usable && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\r\n")] = '\0';
        char *equals = strchr(line, '=');
        if (!equals) continue;
        *equals = '\0';
        usable = use_entry(channel, line, equals + 1) || bad_entry(failure);
    }
    fclose(file);
    if (!usable) return false;
    if (!*channel->endpoint)
        return unlinked(failure, "%s is not a connection file: it names no endpoint", path);
    return !zmq_connect(channel->socket, channel->endpoint) || bad_entry(failure);
}

drl_channel *drl_open_channel(const char *server, drl_failure *failure) {
    drl_channel *channel = calloc(1, sizeof *channel);
    if (!channel) {
        drl_out_of_memory(failure);
        return NULL;
    }
    zmq_msg_init(&channel->answer);
    /* Nothing here waits, yet ZeroMQ would fail it with EINTR. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const bool opened = make_sockets(channel, failure) && connect_by_file(channel, server, failure);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (opened) return channel;
    drl_close_channel(channel, NULL);
    return NULL;
}

/* EAGAIN means that the link is down, and the monitor will say why. */
static bool send_frame(drl_channel *channel, drl_bytes frame) {
    while (zmq_send(channel->socket, frame.data, frame.size, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR) return errno == EAGAIN;
    return true;
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

/* Tells the launcher that the exit which follows is no crash of the solver's. */
static void mark_link_cut(void) {
    const char *path = getenv(LINK_CUT_VARIABLE);
    FILE *file = path ? fopen(path, "a") : NULL;
    if (file) fclose(file);
}

static bool explain(const drl_channel *channel, unsigned event, drl_failure *failure) {
    const char *where = channel->endpoint;
    if (event & REFUSED)
        return unlinked(failure, "the server at %s refused the handshake: are the keys its own?",
                        where);
    if (event == ZMQ_EVENT_CONNECT_RETRIED)
        return unlinked(failure, "no server is listening at %s", where);
    return unlinked(failure, "the server at %s is gone", where);
}

bool drl_request(drl_channel *channel, drl_bytes frame, drl_bytes *answer, drl_failure *failure) {
    if (!send_frame(channel, frame))
        return unlinked(failure, "cannot send to the server: %s", zmq_strerror(errno));
    uint16_t event = 0;
    double deadline = 0;
    for (;;) {
        const int size = zmq_msg_recv(&channel->answer, channel->socket, 0);
        if (size > 0) break;
        if (size == 0) continue; /* an empty frame only probes the link */
        if (errno != EAGAIN && errno != EINTR)
            return unlinked(failure, "cannot hear the server: %s", zmq_strerror(errno));
        /* The server's last words may still be unread, so listen a while longer after an event.
         * The clock decides, since frequent signals keep a receive from ever timing out. */
        if (event && milliseconds() >= deadline) {
            if (event == ZMQ_EVENT_DISCONNECTED) mark_link_cut();
            return explain(channel, event, failure);
        }
        if (!event && zmq_recv(channel->monitor, &event, sizeof event, ZMQ_DONTWAIT) > 0)
            deadline = milliseconds() + WATCH_MS / 2;
    }
    *answer = (drl_bytes){zmq_msg_data(&channel->answer), zmq_msg_size(&channel->answer)};
    return answer->size <= DRL_MAX_MESSAGE_BYTES ||
           drl_malformed(failure, "a message of %zu bytes is over the limit", answer->size);
}

void drl_close_channel(drl_channel *channel, const drl_bytes *goodbye) {
    if (!channel) return;
    if (goodbye) {
        zmq_setsockopt(channel->socket, ZMQ_LINGER, &(int){LINGER_MS}, sizeof(int));
        send_frame(channel, *goodbye);
    }
    zmq_msg_close(&channel->answer);
    if (channel->socket) {
        zmq_socket_monitor(channel->socket, NULL, 0);
        zmq_close(channel->socket);
    }
    if (channel->monitor) zmq_close(channel->monitor);
    while (channel->context && zmq_ctx_term(channel->context) && errno == EINTR) continue;
    free(channel);
}
