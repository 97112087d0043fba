#!/usr/bin/env bash
# Set up .venv in this checkout, or the folder in VENV, and then run the demo, the tests or the linters.
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
    demo) extras="" ;;
    test) extras="[test]" ;;
    lint) extras="[lint]" ;;
    *) echo "usage: $0 demo|test|lint [arguments]" >&2; exit 2 ;;
esac

suitable_python() {
    local python supported='import ensurepip, sys; sys.exit(sys.version_info < (3, 10))'
    for python in ${PYTHON:-} python3 python3.1{4,3,2,1,0} "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[0-4]*/bin/python; do
        "$python" -c "$supported" 2>/dev/null && echo "$python" && return
    done
    echo "seqlm needs Python 3.10 or later with its venv module; set PYTHON to one" >&2
    return 1
}

venv=${VENV:-$PWD/.venv}
if [ ! -x "$venv/bin/pip" ]; then
    python=$(suitable_python)
    "$python" -m venv "$venv"
fi
export PATH="$venv/bin:$PATH"
pip install --quiet --disable-pip-version-check --editable ".$extras"

case "$1" in
    demo) seqlm demo "${@:2}" ;;
    test) pytest --numprocesses auto --maxprocesses 4 "${@:2}" ;;
    lint) ruff check . && ruff format --check . && mypy && lint-imports ;;
esac
