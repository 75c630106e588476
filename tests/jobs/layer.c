/* A profiling layer, which shows what holds inside MPI_Init and at exit. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

static void take_leave(void) { puts("the layer took leave"); }

int MPI_Init(int *count, char ***words) {
    int left = 0;
    for (int i = 0; i < 5; i++) {
        int unread = 0;
        fputs("last words\n", stderr);
        fflush(stderr);
        ioctl(2, FIONREAD, &unread);
        left += unread;
    }
    printf("%d bytes unread\n", left);
    atexit(take_leave);
    return PMPI_Init(count, words);
}
