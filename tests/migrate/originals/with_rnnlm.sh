#!/bin/sh
# Models of Mikolov's rnnlm 0.4, built with the exact `exp` in place of its approximation.
# Each .scores file has the probability that it gave to each word of text.txt.
cd "$(dirname "$0")/../data/models" || exit
train() {
    name=$1
    shift
    rm -f "$name"
    rnnlm -train text.txt -valid text.txt -rnnlm "$name" -hidden 4 -rand-seed 1 -alpha 0.9 "$@"
    rnnlm -rnnlm "$name" -test text.txt -debug 2 $mode | awk '/^[0-9]+\t/ { print $2 }' >"$name.scores"
    rm -f "$name.output.txt"
}
mode=-independent train rnnlm-text -class 3 -independent
mode= train rnnlm-binary -class 14 -compression 3 -binary
