#!/bin/bash
# Times a diagnosis of 1,000 nodes and 100,000 ranks, and of a tenth of that.
#
#   scripts/bench/cluster.sh [PATH-TO-MPI-DOCTOR]
#
# A replaying srun stands in for the cluster. It sends the events and the error lines of one real
# failing rank for every rank, and this node's real facts for every node; the last node has a
# lower limit. Fails above 5 s, 300 MB or a ticket of 60 KB. Needs MPICH, time and user namespaces.
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

mkdir bin
cat >bin/srun <<'END'
#!/bin/bash
while [ $# -gt 0 ] && [ "$1" != __rank ] && [ "$1" != __node ]; do shift; done
# replay FILE FIRST LAST PER-NODE: the file once for each number, under its rank and host.
replay() {
    awk -v first="$2" -v last="$3" -v per_node="$4" '{
        gsub(/%/, "%%")
        if (/^@mpi-doctor/) { $4 = "%d"; $6 = "n%04d" } else sub(/\] \[[^:]*:/, "] [%.0sn%04d:")
        line[NR] = $0 "\n"
    } END {
        for (n = first; n <= last; n++) for (i = 1; i <= NR; i++) printf line[i], n, n / per_node + 1
    }' "$1" >&2
}
case $1 in
__rank)
    SLURM_PROCID=0 "$TOOL" "$@" 2>&1 | grep -vE '^@\S+ \S+ (program|library)' >rank
    replay rank 0 $((NODES * 100 - 1)) 100
    exit 1
    ;;
__node)
    "$TOOL" "$@" 2>usual
    (ulimit -S -l 64; "$TOOL" "$@" 2>odd)
    replay usual 0 $((NODES - 2)) 1
    replay odd $((NODES - 1)) $((NODES - 1)) 1
    ;;
esac
END
chmod +x bin/srun
build_hello mpich

status=0
for nodes in 100 1000; do
    # With only loopback, so that the replayed nodes share no address and no name is looked up.
    TOOL=$tool NODES=$nodes UCX_TLS=rc PATH=$PWD/bin:$PATH unshare --map-root-user --net \
        /usr/bin/time -f '%e %M %U %S' -o used "$tool" --output ticket.txt -- \
        srun -N "$nodes" -n $((nodes * 100)) --mpi=pmi2 ./hello 2>/dev/null || true
    grep -q "n\[0001-$(printf %04d $((nodes - 1)))\]" ticket.txt || { echo "the nodes were not grouped"; exit 1; }
    tail -n 1 used | awk -v nodes="$nodes" -v ticket="$(wc -c <ticket.txt)" '{
        printf "%4d nodes, %6d ranks: %.2f s (CPU %.2f s), %d MB, ticket %.1f KB\n", nodes, nodes * 100, $1, $3 + $4, $2 / 1024, ticket / 1000
        exit $1 > 5 || $2 > 300 * 1024 || ticket > 60000
    }' || status=1
done
exit $status
