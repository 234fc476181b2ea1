#!/usr/bin/env bash
# A one-node Slurm on loopback, from Debian's slurm-wlm and munge. It keeps to one folder, and
# leaves any system-wide Slurm alone. Run it as root.
#   eval "$(benchmarks/slurm.sh start)"; brl run --profile slurm ...; benchmarks/slurm.sh stop
#   benchmarks/slurm.sh compare    # all that for a small sweep, against a local run
set -euo pipefail

state=${SLURM_STATE:-/tmp/budgeted-rl-slurm-$(id -u)}
export SLURM_CONF=$state/slurm.conf

start() {
  mkdir -m 755 "$state"
  mkdir "$state/controller" "$state/node" "$state/bin"
  # Snakemake clears SLURM_CONF from the environment, so each command gets a wrapper that sets it.
  for tool in sacct sacctmgr sbatch scancel scontrol sinfo squeue srun; do
    printf '#!/usr/bin/env bash\nSLURM_CONF=%q exec %q "$@"\n' \
      "$SLURM_CONF" "$(command -pv "$tool")" > "$state/bin/$tool"
    chmod +x "$state/bin/$tool"
  done
  mungekey --create --keyfile="$state/munge.key"
  munged --force --socket="$state/munge.socket" --key-file="$state/munge.key" \
    --pid-file="$state/munged.pid" --log-file="$state/munged.log" --seed-file="$state/munge.seed"
  local host memory
  host=$(hostname -s)
  memory=$(awk '/MemTotal/ { print int($2 / 1024 * 0.9) }' /proc/meminfo)
  cat > "$SLURM_CONF" <<CONF
ClusterName=loopback
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
MpiDefault=none
MinJobAge=86400
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=$(nproc) RealMemory=$memory
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF
  slurmctld
  slurmd -N "$host"
  for _ in $(seq 30); do
    if [[ $(sinfo --noheader --format=%T 2> /dev/null) == idle ]]; then
      printf 'export PATH=%q:"$PATH"\n' "$state/bin"
      return
    fi
    sleep 1
  done
  echo "Slurm did not come up. The logs are in $state." >&2
  return 1
}

stop() {
  [[ -f $SLURM_CONF ]] || return 0
  scancel --partition=all || true
  for daemon in slurmd slurmctld munged; do
    pid=$(cat "$state/$daemon.pid" 2> /dev/null) || continue
    kill "$pid" 2> /dev/null || continue
    timeout 20 tail --pid="$pid" -f /dev/null || true
  done
  rm -r "$state"
}

compare() {
  local work sweep=(experiment=smoke "learner=bftq,mftq" "seed=0,1")
  work=$(mktemp -d)
  mkdir "$work/local" "$work/cluster"
  start > /dev/null
  trap stop EXIT
  (cd "$work/local" && brl run "${sweep[@]}" > /dev/null)
  (cd "$work/cluster" && PATH=$state/bin:$PATH brl run --profile slurm "${sweep[@]}" > /dev/null)
  echo "Slurm completed $(squeue --noheader --states=completed | wc -l) jobs."
  cmp "$work"/{local,cluster}/results/smoke/frontier.csv
  echo "frontier.csv is the same as a local run's."
  rm -r "$work"
}

case ${1:-} in
  start | stop | compare) "$1" ;;
  *) echo "usage: $0 start | stop | compare" >&2 && exit 2 ;;
esac
