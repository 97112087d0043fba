# What the recipes share. Each takes TRAIN VALID TEST FOLDER, and resumes if it is run again.
set -euo pipefail

if [ $# -lt 4 ]; then
    echo "usage: $0 TRAIN VALID TEST FOLDER [more options for seqlm train]" >&2
    exit 2
fi
name=$(basename "$0" .sh)
train_text=$1 valid_text=$2 test_text=$3 model=$4/$name.h5 options=("${@:5}")
mkdir -p "$4"

train() {
    seqlm train "$model" --architecture "${0%.sh}.arch" --random-seed 1 \
        --training-set "$train_text" --validation-file "$valid_text" --validation-frequency 1 \
        "$@" ${options[@]+"${options[@]}"}
}

score() {
    seqlm score "$model" "$test_text" --output perplexity "$@"
}

# The number of updates in an epoch of a stream with so many columns and steps.
updates_in_stream() {
    awk -v size=$(($1 * $2)) 'NF { n += NF + 1 } END { print int((n + size - 1) / size) }' \
        <(gzip -cdf "$train_text")
}
