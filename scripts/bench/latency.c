/* Prints the nanoseconds that an 8-byte message takes between two ranks, in the best of 50 rounds. */
#include <mpi.h>
#include <stdio.h>

int main(void) {
    enum { ROUNDS = 50, TRIPS = 10000 };
    int rank;
    double value = 0, best = 1e9;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        double start = MPI_Wtime();
        for (int message = 0; message < 2 * TRIPS; message++) {
            if (message % 2 == rank) MPI_Send(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD);
            else MPI_Recv(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        double taken = (MPI_Wtime() - start) / (2 * TRIPS);
        if (taken < best) best = taken;
    }
    if (rank == 0) printf("%.0f\n", best * 1e9);
    return MPI_Finalize();
}
