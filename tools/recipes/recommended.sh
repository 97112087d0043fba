#!/usr/bin/env bash
# Variational dropout, a tied embedding, and Adam with weight decay at a rate that falls to zero.
source "$(dirname "$0")/common.sh"

epochs=10
schedule='{"class_name": "PolynomialDecay", "config": {"initial_learning_rate": 0.005,
  "decay_steps": '$((epochs * $(updates_in_stream 20 35)))', "end_learning_rate": 0}}'

train --stream --batch-size 20 --sequence-length 35 --max-epochs $epochs --patience -1 \
    --optimization-method adam --learning-rate-schedule "$schedule" --weight-decay 0.12 \
    --sqr-gradient-decay-rate 0.99 --numerical-stability-term 1e-7 \
    --global-clipnorm 0.5 --gradient-normalization 0
score --stream
score --stream --mc-samples 20
