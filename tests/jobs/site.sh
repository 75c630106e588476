# Sourced by site.rs on the head node: installs $RECIPE as docs/install.md says, with a mail program
# that only keeps what it is given, and starts Slurm again with $SLURM_USER as its SlurmUser.
# shellcheck shell=bash disable=SC2016,SC2034

# script FILE LINE...
script() { printf '%s\n' '#!/bin/bash' "${@:2}" | install /dev/stdin "$1"; }

mkdir -m 1777 /run/work
mkdir -m 777 /run/mails
cp "$BIN"/{openmpi,mpich} /run/work
cd /run/work || exit
GOOD="srun -n2 --mpi=pmix $PWD/openmpi"
BAD="env UCX_TLS=rc srun -n2 --mpi=pmi2 $PWD/mpich"

install -Dt /run/opt/mpi-doctor/bin "$TOOL"
install -Dt /run/opt/mpi-doctor/share/mpi-doctor "$RECIPE"
install -Dm 440 "$RECIPE.sudoers" /run/sudoers.d/mpi-doctor
# Or sudo tells this machine's mailer and log of a refusal.
echo 'Defaults !mailerpath, !syslog' | install -m 440 /dev/stdin /run/sudoers.d/silence
mount --bind /run/opt /opt || exit
mount --bind /run/sudoers.d /etc/sudoers.d || exit
TOOL=/opt/mpi-doctor/bin/mpi-doctor
RECIPE=/opt/mpi-doctor/share/mpi-doctor/slurm-mail
SETTINGS=/opt/mpi-doctor/etc/mpi-doctor/slurm-mail.conf
script /run/keep-mail '{ printf "%s\n" "$@"; cat; } >/run/mails/.$$; mv /run/mails/.$$ /run/mails/$$'
printf '%s\n' mail=/run/keep-mail seconds=100 "SLURM_CONF=$SLURM_CONF" | install -Dm 644 /dev/stdin $SETTINGS

scontrol shutdown
await sh -c '! pgrep -x slurmctld && ! pgrep -x slurmd' >/dev/null
sed -i "s|^SlurmUser=.*|SlurmUser=$SLURM_USER|; s|^MailProg=.*|MailProg=$RECIPE|" "$SLURM_CONF"
rm -r /run/cluster/saved
install -d -o "$SLURM_USER" /run/cluster/saved
slurmctld -D >/dev/null 2>&1 &
await sh -c 'scontrol ping 2>&1 | grep -q "is UP"'
for node in n1 n2 n3; do on $node slurmd -D >/dev/null 2>&1 & done
await sh -c '[ "$(sinfo -h -t idle -o %D:%t)" = 3:idle ]'

# await_mails COUNT
await_mails() {
    for _ in {1..600}; do
        [ "$(find /run/mails -name '[0-9]*' | wc -l)" -lt "$1" ] || return 0
        sleep 0.1
    done
    echo "no mail came"
    exit 1
}
take_mail() { await_mails 1; mv /run/mails/* mail; }

# mailed OPTION...: submits as nobody, and waits until that job's mail is in `mail`.
mailed() { as_user sbatch -Q --mail-type=END,FAIL "$@" >/dev/null; take_mail; }

# verdict [FILE]: the id of a mail's first finding, or else its length.
verdict() { grep -m1 -o '\[[a-z-]*\]$' "${1:-mail}" || echo "$(wc -l <"${1:-mail}") lines"; }
