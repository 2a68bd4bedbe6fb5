/* A solver that does no work: it sends as many values as its argument says, again and again. */
#include <drlcouple.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    const size_t count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    double *values = malloc(count * sizeof *values);
    if (!count || !values) return fputs("usage: sender VALUES\n", stderr), 2;
    for (size_t i = 0; i < count; i++) values[i] = (double)i;

    const double low = -1, high = 1, reward = 1;
    double jet = 0;
    drlcouple_link *link = drlcouple_new();
    drlcouple_box(link, "jet", 0, NULL, &low, &high, 1);
    drlcouple_connect(link, NULL, 0);
    while (drlcouple_next_episode(link, NULL) == DRLCOUPLE_OK) {
        for (;;) {
            drlcouple_signal(link, "values", DRLCOUPLE_F64, 1, &count, values);
            drlcouple_signal(link, "reward", DRLCOUPLE_F64, 0, NULL, &reward);
            if (drlcouple_exchange(link, DRLCOUPLE_RUNNING) != DRLCOUPLE_OK) break;
            drlcouple_control(link, "jet", DRLCOUPLE_F64, 0, NULL, &jet);
        }
    }
    free(values);
    if (drlcouple_message(link)) fprintf(stderr, "%s\n", drlcouple_message(link));
    return drlcouple_close(link, NULL) != DRLCOUPLE_OK;
}
