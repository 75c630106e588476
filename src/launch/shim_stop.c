/* The part of the shim that trials, `check` and --init-only add: it makes a first exchange after
 * MPI_Init and ends the rank. In a trial it also starts MPI itself, in place of the program. */

int MPI_Init(int *count, char ***words);
int MPI_Init_thread(int *count, char ***words, int asked, int *given);

/* A sum over all ranks, then a ring of messages large enough to leave the eager path. */
static int exchange(const struct abi *abi, int own, int size) {
    enum { BYTES = 65536 };
    int (*allreduce)(void *, void *, int, handle, handle, handle) = dlsym(library, "PMPI_Allreduce");
    int (*sendrecv)(void *, int, handle, int, int, void *, int, handle, int, int, handle, void *) =
        dlsym(library, "PMPI_Sendrecv");
    unsigned char *data = calloc(2, BYTES);
    long status[16];
    int one = 1, sum = 0, left = (own + size - 1) % size;
    if (!allreduce || !sendrecv || !data) return 0;
    memset(data, own % 255 + 1, BYTES);
    if (allreduce(&one, &sum, 1, abi->integer, abi->sum, abi->world) || sum != size) return 0;
    if (sendrecv(data, BYTES, abi->byte, (own + 1) % size, 0, data + BYTES, BYTES, abi->byte, left, 0,
                 abi->world, status))
        return 0;
    return data[2 * BYTES - 1] == left % 255 + 1;
}

__attribute__((noreturn)) static void end(int status) {
    report("exit", "%d", status);
    fflush(NULL);
    _exit(status);
}

/* Exit handlers run newest first. So MPI's own run, in which MPICH 4.2 and later take leave of the
 * launcher, and this one ends the process before any of the program's. */
static int has_last_handler, stopping;

static void last_handler(int status, void *unused) {
    (void)unused;
    if (stopping) end(status);
}

static void prepare_to_stop(void) { has_last_handler = on_exit && !on_exit(last_handler, NULL); }

/* A session has no world to count or to exchange in, so stopping goes through MPI_Init. */
static void before_session(void) { MPI_Init(NULL, NULL); }

/* Never returns, whatever happens: the program's work must not run. */
static int leaving(int result) {
    struct world world = find_world(result);
    int (*finalize)(void) = dlsym(library, "PMPI_Finalize");
    report(result ? "error" : "exchange", "%d %d", world.size, world.own);
    int failed = result || (world.size > 0 && !exchange(&world.abi, world.own, world.size));
    if (!failed) report("ready", "%d %d", world.size, world.own);
    /* Without MPI_Finalize, Open MPI counts even a clean exit as a failure. */
    if (!failed && finalize) finalize();
    stopping = 1;
    if (!failed && has_last_handler) exit(0);
    end(failed);
}

/* Starts MPI with the thread support that the user's run asked for. The built-in test program
 * calls this too. */
__attribute__((noreturn)) void mpi_doctor_start_mpi(void) {
    int level = number(getenv("MPI_DOCTOR_THREAD_LEVEL")), given;
    if (!next("PMPI_Init", NULL)) report("blind", "the program loads no MPI library");
    else if (level < 0) MPI_Init(NULL, NULL);
    else MPI_Init_thread(NULL, NULL, level, &given);
    end(1);
}

/* glibc runs a program's constructors and its main from here, so that neither runs in a trial. */
int __libc_start_main(void *a, void *b, void *c, void *d, void *e, void *f, void *g) {
    /* Not in what MPI_Init itself starts, such as the daemon of a rank that has no launcher. */
    if (getenv("MPI_DOCTOR_BEFORE_MAIN")) unsetenv("MPI_DOCTOR_BEFORE_MAIN"), mpi_doctor_start_mpi();
    int (*real)(void *, void *, void *, void *, void *, void *, void *) =
        dlsym(RTLD_NEXT, "__libc_start_main");
    return real(a, b, c, d, e, f, g);
}
