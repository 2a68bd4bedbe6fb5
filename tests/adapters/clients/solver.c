/* solver.py in C. The argument, or the parameter `play`, can also name a mistake to make. */
#include <drlcouple.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "instruments.h"

#define SHAPE(...) sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), (size_t[]){__VA_ARGS__}
#define SCALAR 0, NULL

static drlcouple_link *link;
static char what[32];

static bool is(const char *name) { return !strcmp(what, name); }

static void declare(void) {
    drlcouple_box(link, "jet", SHAPE(2, 3), (double[]){-1, -1, -1, -1, -1, -1},
                  (double[]){1, 2, 3, 4, 5, 6}, is("unfit-bounds") ? 4 : 6);
    drlcouple_box(link, is("same-control") ? "jet" : "gain", SCALAR, &(double){0},
                  &(double){is("open-bound") ? INFINITY : 0.5}, 1);
    drlcouple_choice(link, "mode", SCALAR, is("one-option") ? 1 : 3);
    drlcouple_choice(link, "valves", SHAPE(2), 300);
    if (is("unfit-neutral")) drlcouple_neutral(link, "mode", &(double){3}, 1);
    if (!is("declaring")) return;
    drlcouple_neutral(link, "valves", (double[]){7, 299}, 2);
    drlcouple_neutral(link, "gain", &(double){0.25}, 1);
    drlcouple_neutral(link, "mode", &(double){1}, 1);
    drlcouple_params(link, (const char *[]){"play", "re"}, 2);
}

static void give_arrays(void) {
    double field[24], transposed[4][3];
    for (int i = 0; i < 24; i++) field[i] = i;
    for (int i = 0; i < 12; i++) transposed[i % 4][i / 4] = i;
    drlcouple_signal(link, "field", DRLCOUPLE_F64, SHAPE(2, 3, 4), field);
    drlcouple_signal(link, "transposed", DRLCOUPLE_F64, SHAPE(4, 3), transposed);
    drlcouple_signal(link, "slice", DRLCOUPLE_F64, SHAPE(2, 2, 2),
                     (double[]){3, 1, 11, 9, 15, 13, 23, 21});
    drlcouple_signal(link, "single", DRLCOUPLE_F32, SHAPE(3), (float[]){0.5, -1.5, 2.25});
    drlcouple_signal(link, "swapped", DRLCOUPLE_F64, SHAPE(2), (double[]){1, -2});
    drlcouple_signal(link, "integers", DRLCOUPLE_I32, SHAPE(3), (int32_t[]){-1, 0, INT32_MAX});
    drlcouple_signal(link, "short", DRLCOUPLE_I16, SHAPE(2), (int16_t[]){-300, 300});
    drlcouple_signal(link, "mask", DRLCOUPLE_BOOL, SHAPE(3), (bool[]){1, 0, 1});
    drlcouple_signal(link, "empty", DRLCOUPLE_F64, SHAPE(0, 3), NULL);
    drlcouple_signal(link, "count", DRLCOUPLE_I64, SCALAR, &(int64_t){INT64_C(1) << 40});
    drlcouple_signal(link, "drag", DRLCOUPLE_F64, SCALAR, &(double){3.25});
}

static void give_unsigned(void) {
    drlcouple_signal(link, "u1", DRLCOUPLE_U8, SCALAR, &(uint8_t){UINT8_MAX});
    drlcouple_signal(link, "u2", DRLCOUPLE_U16, SCALAR, &(uint16_t){UINT16_MAX});
    drlcouple_signal(link, "u4", DRLCOUPLE_U32, SCALAR, &(uint32_t){UINT32_MAX});
    drlcouple_signal(link, "u8", DRLCOUPLE_U64, SCALAR, &(uint64_t){UINT64_MAX});
    drlcouple_signal(link, "i1", DRLCOUPLE_I8, SCALAR, &(int8_t){INT8_MIN});
}

static void give_starts(void) {
    int32_t picks[10];
    for (int i = 0; i < 9; i++) picks[i] = drlcouple_pick_start(link, i + 1, 0);
    picks[9] = drlcouple_pick_start(link, 5, 3);
    drlcouple_signal(link, "picks", DRLCOUPLE_I32, SHAPE(10), picks);
}

static double number(const char *name) {
    const drlcouple_param *param = drlcouple_find_param(link, name);
    return param ? param->values[0] : 7;
}

static void give_params(const drlcouple_episode *episode) {
    unsigned char text[64];
    int64_t codes[64];
    const size_t length = (size_t)snprintf((char *)text, sizeof text, "%s%s", episode->purpose,
                                           drlcouple_find_param(link, "label")->text);
    for (size_t i = 0; i < length; i++) codes[i] = text[i];
    const drlcouple_param *list = drlcouple_find_param(link, "list");
    drlcouple_signal(link, "seed", DRLCOUPLE_I64, SCALAR, &(int64_t){episode->seed});
    drlcouple_signal(link, "purpose", DRLCOUPLE_I64, SHAPE(length), codes);
    drlcouple_signal(link, "numbers", DRLCOUPLE_F64, SHAPE(4),
                     (double[]){number("re"), number("shift"), number("on"), number("absent")});
    drlcouple_signal(link, "list", DRLCOUPLE_F64, SHAPE(list->count), list->values);
}

static void give_large(void) {
    static double large[2000000];
    for (int i = 0; i < 2000000; i++) large[i] = i;
    drlcouple_signal(link, "large", DRLCOUPLE_F64, SHAPE(2000000), large);
}

static void echo(void) {
    double jet[2][3] = {{0}};
    float gain = 0;
    int32_t mode = 0;
    int64_t valves[2] = {0};
    if (is("unknown-control")) drlcouple_control(link, "jets", DRLCOUPLE_F64, SHAPE(2, 3), jet);
    if (is("transposed-control")) drlcouple_control(link, "jet", DRLCOUPLE_F64, SHAPE(3, 2), jet);
    if (is("integer-box")) drlcouple_control(link, "gain", DRLCOUPLE_I32, SCALAR, &mode);
    if (is("same-signal")) drlcouple_signal(link, "step", DRLCOUPLE_I32, SCALAR, &mode);
    if (is("huge-signal")) drlcouple_signal(link, "huge", DRLCOUPLE_F64, SHAPE(1 << 28), jet);
    if (is("late-control")) drlcouple_choice(link, "late", SCALAR, 2);
    drlcouple_control(link, "jet", DRLCOUPLE_F64, SHAPE(2, 3), jet);
    drlcouple_control(link, "gain", DRLCOUPLE_F32, SCALAR, &gain);
    drlcouple_control(link, "mode", DRLCOUPLE_I32, SCALAR, &mode);
    drlcouple_control(link, "valves", DRLCOUPLE_I64, SHAPE(2), valves);
    drlcouple_signal(link, "jet", DRLCOUPLE_F64, SHAPE(2, 3), jet);
    drlcouple_signal(link, "gain", DRLCOUPLE_F64, SCALAR, &(double){gain});
    drlcouple_signal(link, "mode", DRLCOUPLE_I64, SCALAR, &(int64_t){mode});
    drlcouple_signal(link, "valves", DRLCOUPLE_I64, SHAPE(2), valves);
}

static bool exchange(int64_t step, drlcouple_end end) {
    drlcouple_signal(link, "step", DRLCOUPLE_I64, SCALAR, &step);
    if (step > 0) echo();
    if (is("allocations"))
        drlcouple_signal(link, "allocations", DRLCOUPLE_I32, SCALAR, &(int32_t){allocations()});
    return drlcouple_exchange(link, end) == DRLCOUPLE_OK;
}

static void fail(const char *error) {
    drlcouple_close(link, error);
    exit(1);
}

static void play(const drlcouple_episode *episode) {
    if (is("arrays")) give_arrays();
    if (is("unsigned")) give_unsigned();
    if (is("starts")) give_starts();
    if (is("params")) give_params(episode);
    if (is("large")) give_large();
    if (is("arrays") || is("unsigned") || is("starts") || is("params") || is("large")) {
        drlcouple_exchange(link, DRLCOUPLE_RUNNING);
        return;
    }
    bool running = exchange(0, DRLCOUPLE_RUNNING);
    if (is("fail")) fail("the pressure solver stalled");
    if (is("compute")) getchar();
    if (is("leave") || is("quit")) return;
    const drlcouple_end end = is("terminated")  ? DRLCOUPLE_TERMINATED
                              : is("truncated") ? DRLCOUPLE_TRUNCATED
                              : is("diverged")  ? DRLCOUPLE_DIVERGED
                                                : DRLCOUPLE_RUNNING;
    for (int step = 1; running; step++) running = exchange(step, end);
    if (exchange(-1, DRLCOUPLE_RUNNING)) abort();
}

static int run(void) {
    link = drlcouple_new();
    if (is("no-mesh")) fail("no mesh in caf\xE9/");
    declare();
    if (is("early-exchange")) drlcouple_exchange(link, DRLCOUPLE_RUNNING);
    drlcouple_connect(link, NULL, 0.025);
    drlcouple_episode episode;
    while (!is("quit") && drlcouple_next_episode(link, &episode) == DRLCOUPLE_OK) {
        const drlcouple_param *param = drlcouple_find_param(link, "play");
        snprintf(what, sizeof what, "%s", param && param->text ? param->text : "echo");
        if (is("restart")) return -drlcouple_leave(link, "the mesh moves");
        play(&episode);
    }
    if (drlcouple_message(link)) fprintf(stderr, "%s\n", drlcouple_message(link));
    return -drlcouple_close(link, NULL);
}

int main(int count, char **arguments) {
    if (count > 1) snprintf(what, sizeof what, "%s", arguments[1]);
    if (is("interrupted")) interrupt_often();
    if (!is("again")) return run();
    while (!is("quit")) run();
    return 0;
}
