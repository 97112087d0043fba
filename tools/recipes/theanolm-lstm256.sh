#!/usr/bin/env bash
# The settings of TheanoLM's own Penn Treebank recipe. Each sentence starts from a zero state.
source "$(dirname "$0")/common.sh"

train --batch-size 32 --sequence-length 25 --optimization-method adagrad --learning-rate 1 \
    --l2-regularization 0.00001 --stopping-criterion no-improvement --patience 0 --max-epochs 15
score
