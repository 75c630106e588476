/* A healthy program with one habit of real ones: habits HABIT SECONDS. Its work is a line in `work`.
 *
 * Before MPI_Init, rank 1 may `sleep` until the file `go` exists, or `compute`.
 * After it, all may `run`, or wait for a signal and then `save` a checkpoint.
 * Its constructor and the start of its main each leave a line in `touched`. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t signals;
static void count(int number) { signals += number > 0; }

static void note(const char *path, int number) {
    FILE *file = fopen(path, "a");
    fprintf(file, "%d\n", number);
    fclose(file);
}

static void compute(int seconds) {
    for (time_t end = time(NULL) + seconds; time(NULL) <= end;) continue;
}

__attribute__((constructor)) static void construct(void) { note("touched", 0); }

int main(int argc, char **argv) {
    const char *habit = argc > 1 ? argv[1] : "", *number = getenv("PMI_RANK");
    int seconds = argc > 2 ? atoi(argv[2]) : 0, rank, given;
    number = number ? number : getenv("PMIX_RANK");
    note("touched", 1);
    if (number && atoi(number) == 1) {
        while (!strcmp(habit, "sleep") && access("go", F_OK)) usleep(200000);
        if (!strcmp(habit, "compute")) compute(seconds);
    }
    if (!strcmp(habit, "threads")) MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &given);
    else MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(habit, "save")) {
        signal(SIGUSR1, count), signal(SIGTERM, count), signal(SIGINT, count);
        note("ready", getpid());
        while (!signals) usleep(50000);
        compute(seconds);
        note("saved", signals);
    }
    if (!strcmp(habit, "run")) compute(seconds);
    note("work", rank);
    printf("result %d\n", rank);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    /* Over UCX's TCP, MPICH 4.0 deadlocks if a rank disconnects while another is in the barrier. */
    usleep(300000);
    return MPI_Finalize();
}
