#!/usr/bin/env bash
# The small LSTM of Zaremba, Sutskever and Vinyals (2014), which has no dropout.
source "$(dirname "$0")/common.sh"

# Four epochs at the full rate, and then half as much in each epoch.
epoch=$(updates_in_stream 20 20)
schedule='{"class_name": "JoinSchedules", "config": {"boundaries": ['$((4 * epoch))'],
  "schedules": [20, {"class_name": "ExponentialDecay", "config": {"initial_learning_rate": 10,
    "decay_steps": '$epoch', "decay_rate": 0.5, "staircase": true}}]}}'

train --stream --batch-size 20 --sequence-length 20 --max-epochs 13 --patience -1 \
    --optimization-method sgd --learning-rate-schedule "$schedule" \
    --global-clipnorm 0.25 --gradient-normalization 0
score --stream
