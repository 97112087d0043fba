#!/usr/bin/env bash
# Rescore the lattices of a Kaldi decode directory with a seqlm or TheanoLM model.
set -euo pipefail

usage() {
  cat <<'END'
usage: rescore_kaldi.sh [OPTIONS] LANG MODEL OLD-DECODE-DIR NEW-DECODE-DIR [-- DECODE-FLAGS]

LANG has words.txt and the language model that made the lattices, as G.carpa or G.fst.
Kaldi's programs and seqlm must be on PATH, or be put there by ./path.sh.

  --weight W      the model's share of the LM score (default: 0.8)
  --lm-scale S    the LM scale that pruning goes by (default: 10)
  --prune-beam B  for lattice-prune, before rescoring (default: 8)
  --cmd COMMAND   such as run.pl or queue.pl (default: one job after another, here)

DECODE-FLAGS go to `seqlm decode`.
END
}

fail() {
  echo "rescore_kaldi.sh: error: $*" >&2
  exit 1
}

calculate() {
  LC_ALL=C awk -v w="$weight" -v s="$lm_scale" "BEGIN { printf \"%.10g\", $1 }"
}

# Graph scores also hold pronunciation and transition scores, which must stay whole.
# Kaldi reads commands and offsets into a file's name, so it is given open files.
subtract_old_lm() {
  if [[ -f $lang/G.carpa ]]; then
    lattice-lmrescore-const-arpa --lm-scale="-$weight" ark:- /dev/fd/3 ark:- 3<"$lang/G.carpa"
  else
    local side=--project_output=true
    [[ $(fstproject --help 2>&1) == *project_type* ]] && side=--project_type=output
    lattice-lmrescore --lm-scale="-$weight" ark:- <(fstproject "$side" <"$lang/G.fst") ark:-
  fi
}

# run.pl and queue.pl put their arguments through a shell unquoted, and replace JOB in them all.
# So they get a script that holds the real arguments, under a name that is safe.
submit_jobs() {
  local logs=$new/log
  printf 'exec bash %q --job "$1"' "$0" >"$logs/rescore.sh"
  printf ' %q' "${given[@]}" >>"$logs/rescore.sh"
  if [[ $logs == *[^A-Za-z0-9_./-]* || $logs == *JOB* ]]; then
    logs=rescore-logs.$$
    ln -s "$new/log" "$logs"
    trap 'rm -f "rescore-logs.$$"' EXIT
  fi
  $cmd "JOB=1:$jobs" "$logs/rescore.JOB.log" bash "$logs/rescore.sh" JOB
}

# With g the graph score that is left and n the model's, the goal is g + w n.
# seqlm writes (g + w n) / (1 + w), and lattice-scale undoes the division.
rescore_job() {
  gzip -dc "$old/lat.$job.gz" |
    lattice-prune --inv-acoustic-scale="$lm_scale" --beam="$prune_beam" ark:- ark:- |
    subtract_old_lm |
    seqlm decode "$model" --lattice-format kaldi --kaldi-vocabulary "$lang/words.txt" \
      --output kaldi \
      --nnlm-weight "$(calculate 'w / (1 + w)')" --lm-scale "$(calculate 's * (1 + w)')" "$@" |
    lattice-scale --lm-scale="$(calculate '1 + w')" ark:- ark:- |
    gzip -c >"$new/lat.$job.gz.partial"
  mv "$new/lat.$job.gz.partial" "$new/lat.$job.gz"
}

given=("$@")
weight=0.8 lm_scale=10 prune_beam=8 cmd='' job=''
while [[ ${1-} == -* ]]; do
  [[ $1 == -h || $1 == --help ]] && usage && exit
  (($# > 1)) || fail "$1 needs a value"
  case $1 in
    --weight) weight=$2 ;;
    --lm-scale) lm_scale=$2 ;;
    --prune-beam) prune_beam=$2 ;;
    --cmd) cmd=$2 ;;
    --job) job=$2 ;; # how the script runs itself for each archive
    *) fail "unknown option $1" ;;
  esac
  shift 2
done
if (($# < 4)) || [[ ${5---} != -- ]]; then
  usage >&2
  exit 2
fi
lang=$1 model=$2 old=$3 new=$4
shift $(($# > 4 ? 5 : 4))

if [[ -f path.sh ]]; then
  set +eu
  source ./path.sh
  set -eu
fi
if [[ $job ]]; then
  rescore_job "$@"
  exit
fi

[[ $weight =~ ^(0?\.[0-9]+|[01](\.0*)?)$ ]] || fail "--weight must be from 0 to 1, not $weight"
for file in "$model" "$lang/words.txt" "$old/num_jobs"; do
  [[ -f $file ]] || fail "$file is missing"
done
[[ -f $lang/G.carpa || -f $lang/G.fst ]] || fail "$lang has neither G.carpa nor G.fst"
[[ $old -ef $new ]] && fail "the new directory must not be the old one"
for program in seqlm lattice-prune lattice-scale; do
  command -v "$program" >/dev/null || fail "$program is not on PATH"
done

jobs=$(tr -d '[:space:]' <"$old/num_jobs")
mkdir -p "$new/log"
if [[ $cmd ]]; then
  submit_jobs
else
  for ((job = 1; job <= jobs; job++)); do
    log=$new/log/rescore.$job.log
    bash "$0" --job "$job" "${given[@]}" 2>"$log" || fail "job $job failed; see $log"
  done
fi
echo "$jobs" >"$new/num_jobs"
