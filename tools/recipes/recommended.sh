#!/usr/bin/env bash
# Variational dropout, a tied embedding, and Adam with weight decay at a rate that falls to zero.
# BlackOut trains on a sample of the output words, which more than halves the time of an epoch.
source "$(dirname "$0")/common.sh"

epochs=18
schedule='{"class_name": "PolynomialDecay", "config": {"initial_learning_rate": 0.004,
  "decay_steps": '$((epochs * $(updates_in_stream 20 35)))', "end_learning_rate": 0}}'

train --stream --batch-size 20 --sequence-length 35 --max-epochs $epochs --patience -1 \
    --optimization-method adam --learning-rate-schedule "$schedule" --weight-decay 0.04 \
    --numerical-stability-term 1e-7 --global-clipnorm 1 --gradient-normalization 0 \
    --cost blackout --num-noise-samples 500 --noise-distribution unigram --noise-sharing batch
score --stream
score --stream --mc-samples 20
