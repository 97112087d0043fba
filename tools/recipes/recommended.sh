#!/usr/bin/env bash
# `--recipe recommended`, scored as it is and while it adapts.
source "$(dirname "$0")/common.sh"

train --recipe recommended
score --stream
score --stream --cache 2000
score --stream --dynamic
score --stream --dynamic --cache 2000
