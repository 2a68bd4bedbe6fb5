/* ranks.py in C. With the parameter `mistake`, the root alone gives a bad signal. */
#include <drlcouple_mpi.h>
#include <stdio.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    drlcouple_link *link = drlcouple_new();
    drlcouple_share_mpi(link, MPI_COMM_WORLD);
    drlcouple_box(link, "jet", 0, NULL, &(double){-1}, &(double){1}, 1);
    drlcouple_connect(link, NULL, 0);
    drlcouple_episode episode;
    while (drlcouple_next_episode(link, &episode) == DRLCOUPLE_OK) {
        double own[3] = {episode.seed, drlcouple_find_param(link, "re")->values[0], 0}, told[2][3];
        for (;;) {
            MPI_Gather(own, 3, MPI_DOUBLE, told, 3, MPI_DOUBLE, 0, MPI_COMM_WORLD);
            const char *name = drlcouple_find_param(link, "mistake") ? "" : "told";
            if (rank == 0) drlcouple_signal(link, name, DRLCOUPLE_F64, 2, (size_t[]){2, 3}, told);
            if (drlcouple_exchange(link, DRLCOUPLE_RUNNING) != DRLCOUPLE_OK) break;
            drlcouple_control(link, "jet", DRLCOUPLE_F64, 0, NULL, &own[2]);
        }
    }
    if (drlcouple_message(link)) printf("rank %d heard: %s\n", rank, drlcouple_message(link));
    drlcouple_close(link, NULL);
    return MPI_Finalize();
}
