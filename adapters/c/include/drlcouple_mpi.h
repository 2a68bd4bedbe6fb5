/* libdrlcouple on an MPI communicator. This is a header so that the library need not be built for
 * any one MPI.
 * SPDX-License-Identifier: MIT
 */
#ifndef DRLCOUPLE_MPI_H
#define DRLCOUPLE_MPI_H

#include <mpi.h>
#include <stdint.h>

#include "drlcouple.h"

/* MPI's own wait spins, so this polls. */
static inline void drlcouple_mpi_broadcast(void *data, size_t size, void *context) {
    MPI_Request request;
    MPI_Ibcast(data, (int)size, MPI_BYTE, 0, MPI_Comm_f2c((MPI_Fint)(intptr_t)context), &request);
    const double start = MPI_Wtime();
    int done;
    while (MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done)
        drlcouple_sleep(MPI_Wtime() - start);
}

/* drlcouple_share, with rank 0 of `comm` as the root. Collective. */
static inline drlcouple_status drlcouple_share_mpi(drlcouple_link *link, MPI_Comm comm) {
    MPI_Comm own; /* keeps these broadcasts apart from the solver's; MPI_Finalize frees it */
    int rank;
    MPI_Comm_dup(comm, &own);
    MPI_Comm_rank(own, &rank);
    return drlcouple_share(link, rank == 0, drlcouple_mpi_broadcast,
                           (void *)(intptr_t)MPI_Comm_c2f(own));
}

#endif
