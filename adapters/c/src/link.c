/* The public calls: whose turn it is, and what each answer of the server means. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "channel.h"
#include "controls.h"
#include "episode.h"

/* In this order: from BEGUN on, an episode has been handed out. */
typedef enum { UNCONNECTED, GREETED, BEGUN, ACTING, OVER } phase;

struct drlcouple_link {
    phase phase;
    bool stopped; /* the server said stop */
    drl_failure failure;

    bool is_root;
    bool ranks_know; /* of the failure, so that no rank waits for another any more */
    drlcouple_broadcast *broadcast;
    void *broadcast_context;
    drl_buffer heard; /* what the root last passed on */

    char *server;
    bool dialled;
    drl_channel *channel;
    drl_encoder encoder;
    drl_message answer;
    drl_controls controls;
    drl_episode episode;
    bool lists_params;
    drl_names params; /* all that the solver can read, if it lists them */
    drl_names unread; /* in the last episode, until the server has been told */
    msgpack_zone *answer_zone, *episode_zone;
};

static drlcouple_status status_of(const drlcouple_link *link) {
    return link ? link->failure.status : DRLCOUPLE_ERROR_MEMORY;
}

static bool require(drlcouple_link *link, bool condition, const char *otherwise) {
    return !status_of(link) && (condition || drl_misused(&link->failure, "%s", otherwise));
}

static void hang_up(drlcouple_link *link, const drl_bytes *goodbye) {
    drl_close_channel(link->channel, goodbye);
    link->channel = NULL;
}

/* The root passes on its failure if it has one, and otherwise the answer, which may be empty. */
static void pass_on(drlcouple_link *link, drl_bytes *answer) {
    drl_failure *failure = &link->failure;
    drl_bytes news = *answer;
    if (failure->status) news = (drl_bytes){failure->message, strlen(failure->message)};
    int64_t summary[2] = {failure->status, (int64_t)news.size};
    link->broadcast(summary, sizeof summary, link->broadcast_context);
    const size_t size = (size_t)summary[1];
    if (!link->is_root) {
        link->heard.size = 0;
        *answer = news = (drl_bytes){drl_extend(&link->heard, size), size};
        if (!news.data) {
            drl_out_of_memory(failure);
            return;
        }
    }
    link->broadcast(size ? (void *)news.data : &(char){0}, size ? size : 1,
                    link->broadcast_context);
    if (summary[0]) drl_fail(failure, (drlcouple_status)summary[0], "%.*s", (int)size, news.data);
}

static bool understand(drlcouple_link *link, drl_bytes frame, bool may_act) {
    drl_message *answer = &link->answer;
    drl_failure *failure = &link->failure;
    if (!drl_decode(frame, link->answer_zone, answer, failure)) return false;
    if (may_act && drl_is_text(answer->type, "act")) {
        link->phase = ACTING;
        return drl_take_controls(&link->controls, answer, failure);
    }
    link->phase = link->phase == UNCONNECTED ? GREETED : OVER;
    link->stopped = drl_is_text(answer->type, "stop");
    if (link->stopped || drl_is_text(answer->type, "reset")) return true;
    const msgpack_object *message = drl_field(answer, "message", MSGPACK_OBJECT_STR);
    if (message && drl_is_text(answer->type, "error"))
        return drl_fail(failure, DRLCOUPLE_ERROR_REFUSED, "%.*s", DRL_TEXT(message));
    return drl_malformed(failure, "unexpected '%.*s' message", DRL_TEXT(answer->type));
}

typedef enum { NOTHING, WANT_EPISODE, WANT_CONTROLS } question;

/* Every collective call comes here once, even if it has failed or has nothing to ask, so that the
 * ranks' broadcasts always pair up. The question has been begun in the encoder. */
static bool converse(drlcouple_link *link, question asked) {
    if (link->ranks_know) return false;
    drl_failure *failure = &link->failure;
    drl_bytes frame, answer = {"", 0};
    if (asked && link->is_root && !failure->status && drl_finish(&link->encoder, &frame, failure) &&
        !drl_request(link->channel, frame, &answer, failure))
        hang_up(link, NULL);
    if (link->broadcast) pass_on(link, &answer);
    if (asked && !failure->status) {
        const bool understood = understand(link, answer, asked == WANT_CONTROLS);
        if (!understood || link->stopped) hang_up(link, NULL);
    }
    link->ranks_know = failure->status != DRLCOUPLE_OK;
    return !link->ranks_know;
}

static void dial(drlcouple_link *link, drl_failure *failure) {
    link->dialled = true;
    link->channel = drl_open_channel(link->server, failure);
}

enum { IDENTITY_KEYS = 2 };

static void pack_identity(msgpack_packer *packer) {
    const char *instance = getenv("DRLCOUPLE_INSTANCE");
    char host[256] = "", name[sizeof host + 32];
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "%s:%ld", host, (long)getpid());
    drl_pack_text(packer, "instance");
    drl_pack_text(packer, instance ? instance : "");
    drl_pack_text(packer, "name");
    drl_pack_text(packer, name);
}

/* Checks the arguments that describe an array. `what` is "signal" or "control". */
static bool check_array(drlcouple_link *link, const char *what, const char *name, int rank,
                        const size_t *sizes, drl_shape *shape) {
    if (!name || !*name) return drl_misused(&link->failure, "a %s needs a name", what);
    const char *fault = drl_set_shape(shape, rank, sizes);
    return !fault || drl_misused(&link->failure, "%s '%s' %s", what, name, fault);
}

static bool check_values(drlcouple_link *link, const char *name, drlcouple_type type,
                         const drl_shape *shape, const void *values) {
    if ((unsigned)type >= DRL_TYPE_COUNT)
        return drl_misused(&link->failure, "the type of '%s' is not a drlcouple_type", name);
    return values || !shape->count || drl_misused(&link->failure, "'%s' has no values", name);
}

static bool may_declare(drlcouple_link *link, const char *name, int rank, const size_t *sizes,
                        drl_shape *shape) {
    return link &&
           require(link, link->phase == UNCONNECTED, "declare controls before connecting") &&
           check_array(link, "control", name, rank, sizes, shape);
}

void drlcouple_sleep(double waited) {
    /* Even the shortest sleep takes some 50 us, which a quick answer should not pay. */
    if (waited > 1e-4)
        nanosleep(&(struct timespec){.tv_nsec = (long)(1e8 * (waited < 0.1 ? waited : 0.1))}, NULL);
}

drlcouple_link *drlcouple_new(void) {
    drlcouple_link *link = calloc(1, sizeof *link);
    if (!link) return NULL;
    link->is_root = true;
    /* An answer that fits the first chunk, about 200 controls, is decoded with no allocation. */
    link->answer_zone = msgpack_zone_new(1 << 16);
    link->episode_zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    if (!link->answer_zone || !link->episode_zone) drl_out_of_memory(&link->failure);
    return link;
}

drlcouple_status drlcouple_share(drlcouple_link *link, int is_root, drlcouple_broadcast *broadcast,
                                 void *context) {
    if (link && link->phase == UNCONNECTED && broadcast) {
        link->is_root = is_root;
        link->broadcast = broadcast;
        link->broadcast_context = context;
    } else {
        require(link, false, "share a link before connecting, with a broadcast function");
    }
    return status_of(link);
}

drlcouple_status drlcouple_box(drlcouple_link *link, const char *name, int rank,
                               const size_t *shape, const double *low, const double *high,
                               size_t bounds) {
    drl_shape checked;
    if (may_declare(link, name, rank, shape, &checked))
        drl_declare_box(&link->controls, name, &checked, low, high, bounds, &link->failure);
    return status_of(link);
}

drlcouple_status drlcouple_choice(drlcouple_link *link, const char *name, int rank,
                                  const size_t *shape, int n) {
    drl_shape checked;
    if (may_declare(link, name, rank, shape, &checked))
        drl_declare_choice(&link->controls, name, &checked, n, &link->failure);
    return status_of(link);
}

drlcouple_status drlcouple_neutral(drlcouple_link *link, const char *name, const double *values,
                                   size_t count) {
    drl_shape unused;
    if (may_declare(link, name, 0, NULL, &unused))
        drl_declare_neutral(&link->controls, name, values, count, &link->failure);
    return status_of(link);
}

drlcouple_status drlcouple_params(drlcouple_link *link, const char *const *names, size_t count) {
    if (!link || !require(link, link->phase == UNCONNECTED, "name parameters before connecting"))
        return status_of(link);
    link->lists_params = true;
    for (size_t i = 0; i < count; i++)
        if (require(link, names && names[i], "a parameter needs a name"))
            drl_add_name(&link->params, names[i]);
    return status_of(link);
}

/* For when the solver is done with an episode. The root cannot know what other ranks have read. */
static void note_unread(drlcouple_link *link) {
    if (link->phase > BEGUN && !link->broadcast) drl_list_unread(&link->episode, &link->unread);
}

static void begin_hello(drlcouple_link *link, double interval) {
    const size_t keys = (link->lists_params ? 3u : 2u) + IDENTITY_KEYS;
    msgpack_packer packer = drl_begin(&link->encoder, "hello", keys);
    drl_pack_text(&packer, "controls");
    drl_describe_controls(&link->controls, &packer, &link->failure);
    drl_pack_text(&packer, "interval");
    if (interval > 0)
        msgpack_pack_double(&packer, interval);
    else
        msgpack_pack_nil(&packer);
    if (link->lists_params) drl_pack_names(&link->params, "params", &packer, &link->failure);
    pack_identity(&packer);
}

drlcouple_status drlcouple_connect(drlcouple_link *link, const char *server, double interval) {
    if (!link) return status_of(link);
    if (server && !link->server && !(link->server = strdup(server)))
        drl_out_of_memory(&link->failure);
    if (require(link, link->phase == UNCONNECTED, "the link is already connected") &&
        require(link, interval >= 0, "the control interval must be positive, or 0 for none"))
        begin_hello(link, interval);
    if (link->is_root && !status_of(link)) dial(link, &link->failure);
    converse(link, WANT_EPISODE);
    return status_of(link);
}

drlcouple_status drlcouple_next_episode(drlcouple_link *link, drlcouple_episode *episode) {
    if (!link) return status_of(link);
    require(link, link->phase != UNCONNECTED, "connect before asking for an episode");
    note_unread(link);
    const bool leaving = link->phase == BEGUN || link->phase == ACTING;
    drl_drop_arrays(&link->encoder);
    if (leaving) drl_begin(&link->encoder, "next", 0);
    if (!converse(link, leaving ? WANT_EPISODE : NOTHING)) return status_of(link);
    if (link->stopped) return DRLCOUPLE_OVER;
    if (!drl_read_episode(&link->answer, link->episode_zone, &link->episode, &link->failure)) {
        link->ranks_know = true; /* each has read the same bytes */
        hang_up(link, NULL);
        return status_of(link);
    }
    link->phase = BEGUN;
    if (episode) *episode = link->episode.given;
    return DRLCOUPLE_OK;
}

const drlcouple_param *drlcouple_find_param(const drlcouple_link *link, const char *name) {
    return link && name ? drl_use_param(&link->episode, name) : NULL;
}

int drlcouple_pick_start(drlcouple_link *link, int count, int held_out) {
    const bool sound =
        link && require(link, link->phase >= BEGUN, "begin an episode before picking its start") &&
        require(link, count > 0 && held_out >= 0 && held_out <= count,
                "pick from at least one start state, and hold out no more than there are");
    return sound ? drl_pick_start(&link->episode, count, held_out) : 0;
}

drlcouple_status drlcouple_signal(drlcouple_link *link, const char *name, drlcouple_type type,
                                  int rank, const size_t *shape, const void *values) {
    drl_shape checked;
    if (link && require(link, link->phase >= BEGUN, "begin an episode before giving signals") &&
        link->is_root && link->phase != OVER &&
        check_array(link, "signal", name, rank, shape, &checked) &&
        check_values(link, name, type, &checked, values))
        drl_add_array(&link->encoder, name, type, &checked, values, &link->failure);
    return status_of(link);
}

drlcouple_status drlcouple_exchange(drlcouple_link *link, drlcouple_end end) {
    static const char *const ends[] = {NULL, "terminated", "truncated", "diverged"};
    if (!link) return status_of(link);
    const bool asking = require(link, link->phase >= BEGUN, "begin an episode before exchanging") &&
                        require(link, (unsigned)end <= DRLCOUPLE_DIVERGED, "not a drlcouple_end") &&
                        link->phase != OVER;
    if (asking) {
        const size_t keys = (end != DRLCOUPLE_RUNNING ? 1u : 0u) + (link->unread.count ? 1u : 0u);
        msgpack_packer packer = drl_begin(&link->encoder, "signals", keys);
        if (end != DRLCOUPLE_RUNNING) {
            drl_pack_text(&packer, "end");
            drl_pack_text(&packer, ends[end]);
        }
        if (link->unread.count) drl_pack_names(&link->unread, "unread", &packer, &link->failure);
        link->unread.count = 0;
    }
    if (!converse(link, asking ? WANT_CONTROLS : NOTHING)) return status_of(link);
    return link->phase == ACTING ? DRLCOUPLE_OK : DRLCOUPLE_OVER;
}

drlcouple_status drlcouple_control(drlcouple_link *link, const char *name, drlcouple_type type,
                                   int rank, const size_t *shape, void *values) {
    drl_shape checked;
    if (link &&
        require(link, link->phase == ACTING, "read controls only after an exchange gave some") &&
        check_array(link, "control", name, rank, shape, &checked) &&
        check_values(link, name, type, &checked, values))
        drl_read_control(&link->controls, name, type, &checked, values, &link->failure);
    return status_of(link);
}

const char *drlcouple_message(const drlcouple_link *link) {
    return !link ? "out of memory" : link->failure.status ? link->failure.message : NULL;
}

static void say_goodbye(drlcouple_link *link, const char *error, const char *reason) {
    drl_failure ignored = {0}; /* nobody is left to tell */
    if (error && link->is_root && !link->dialled) dial(link, &ignored);
    if (!link->channel) return;
    const bool is_first = link->phase == UNCONNECTED;
    const char *text = error ? error : reason;
    drl_free_encoder(&link->encoder);
    note_unread(link);
    const bool has_unread = !error && link->unread.count;
    const size_t keys = (text ? 1u : 0u) + (has_unread ? 1u : 0u) + (is_first ? IDENTITY_KEYS : 0u);
    msgpack_packer packer = drl_begin(&link->encoder, "bye", keys);
    if (text) {
        drl_pack_text(&packer, error ? "error" : "reason");
        drl_pack_text(&packer, text);
    }
    if (has_unread) drl_pack_names(&link->unread, "unread", &packer, &ignored);
    if (is_first) pack_identity(&packer);
    drl_bytes frame;
    hang_up(link, drl_finish(&link->encoder, &frame, &ignored) ? &frame : NULL);
}

static drlcouple_status end_link(drlcouple_link *link, const char *error, const char *reason) {
    const drlcouple_status status = status_of(link);
    if (!link) return status;
    say_goodbye(link, error && *error ? error : drlcouple_message(link),
                reason && *reason ? reason : NULL);
    drl_free_encoder(&link->encoder);
    drl_free_controls(&link->controls);
    msgpack_zone_free(link->answer_zone);
    msgpack_zone_free(link->episode_zone);
    free(link->params.packed.data);
    free(link->unread.packed.data);
    free(link->heard.data);
    free(link->server);
    free(link);
    return status;
}

drlcouple_status drlcouple_close(drlcouple_link *link, const char *error) {
    return end_link(link, error, NULL);
}

drlcouple_status drlcouple_leave(drlcouple_link *link, const char *reason) {
    return end_link(link, NULL, reason);
}
