/* Its "work" is a line in the file `work`, so that a test can count real runs. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void work(void) {
    FILE *file = fopen("work", "a");
    fputs("ran\n", file);
    fclose(file);
}

int main(void) {
#ifdef WORK_AT_EXIT
    atexit(work);
#endif
#ifdef SESSIONS
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
#else
    MPI_Init(NULL, NULL);
#endif
    work();
#ifdef SESSIONS
    return MPI_Session_finalize(&session);
#else
    return MPI_Finalize();
#endif
}
