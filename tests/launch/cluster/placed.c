/* An MPI solver that reports where it runs: placed REPORTS [train | FAULT...]
 *
 * With `train` it holds x at zero. Otherwise it never connects, and the last rank in slot n
 * commits the nth fault while the others wait.
 */
#define _GNU_SOURCE
#include <drlcouple_mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *variable(const char *name) { return getenv(name) ? getenv(name) : ""; }

static void report(const char *path, int slot, const char *folder, int rank, int size) {
    char host[256], cores[4096] = "";
    cpu_set_t set;
    gethostname(host, sizeof host);
    sched_getaffinity(0, sizeof set, &set);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &set)) sprintf(cores + strlen(cores), "%s%d", *cores ? "," : "", core);
    FILE *file = fopen(path, "a");
    fprintf(file,
            "{\"slot\": %d, \"rank\": %d, \"size\": %d, \"host\": \"%s\", \"node\": \"%s\", "
            "\"folder\": \"%s\", \"mesh\": %d, \"cores\": [%s], \"gpus\": \"%s\", \"word\": \"%s\"}\n",
            slot, rank, size, host, variable("SLURMD_NODENAME"), folder, !access("mesh", R_OK),
            cores, variable("CUDA_VISIBLE_DEVICES"), variable("WORD"));
    fclose(file);
}

static void commit(const char *fault) {
    if (!strcmp(fault, "kill")) raise(SIGKILL);
    if (!strcmp(fault, "term")) raise(SIGTERM);
    if (!strcmp(fault, "exit")) _exit(3);
    if (!strcmp(fault, "abort")) MPI_Abort(MPI_COMM_WORLD, 1);
    if (!strcmp(fault, "crash")) signal(SIGFPE, SIG_DFL), raise(SIGFPE);
}

/* MPI_Allreduce would spin, and there are more ranks than cores. */
static void sum(const double *own, double *all) {
    MPI_Request request;
    int done;
    MPI_Iallreduce(own, all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    while (MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done) usleep(500);
}

/* Each rank holds a share of x, so the reward is right only if all get the control. */
static int train(int size) {
    drlcouple_link *link = drlcouple_new();
    drlcouple_share_mpi(link, MPI_COMM_WORLD);
    drlcouple_box(link, "u", 0, NULL, &(double){-1}, &(double){1}, 1);
    drlcouple_connect(link, NULL, 0);
    drlcouple_episode episode;
    while (drlcouple_next_episode(link, &episode) == DRLCOUPLE_OK) {
        double own = (episode.seed % 201 / 100.0 - 1) / size, x, u = 0;
        for (;;) {
            sum(&own, &x);
            drlcouple_signal(link, "x", DRLCOUPLE_F64, 0, NULL, &x);
            drlcouple_signal(link, "reward", DRLCOUPLE_F64, 0, NULL, &(double){-x * x});
            if (drlcouple_exchange(link, DRLCOUPLE_RUNNING) != DRLCOUPLE_OK) break;
            drlcouple_control(link, "u", DRLCOUPLE_F64, 0, NULL, &u);
            own = 0.9 * own + 0.3 * u / size;
            if (!access(variable("SLOW_WHILE"), F_OK)) usleep(500000);
        }
    }
    if (drlcouple_message(link)) puts(drlcouple_message(link));
    return drlcouple_close(link, NULL) != DRLCOUPLE_OK;
}

int main(int count, char **words) {
    char folder[4096];
    int rank, size, status = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int slot = atoi(basename(getcwd(folder, sizeof folder)));
    const char *order = words[2 + slot % (count - 2)];
    if (!strcmp(order, "deaf")) signal(SIGTERM, SIG_IGN);
    report(words[1], slot, folder, rank, size);
    sum(&(double){0}, &(double){0}); /* so that all have reported */
    if (!strcmp(order, "train")) {
        status = train(size);
    } else if (strcmp(order, "finish")) {
        if (rank == size - 1) commit(order);
        for (;;) pause();
    }
    MPI_Finalize();
    return status;
}
