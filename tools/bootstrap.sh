#!/usr/bin/env bash
# Set up .venv in this checkout, or the folder in VENV, and then run the demo, the tests or the linters,
# or build a wheel with ready kernels.
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
    demo) packages=(--editable .) ;;
    test | lint) packages=(--editable ".[$1]") ;;
    wheel) packages=('auditwheel>=6.8' build patchelf) ;;
    *) echo "usage: $0 demo|test|lint|wheel [arguments]" >&2; exit 2 ;;
esac

suitable_python() {
    local python supported='import ensurepip, sys; sys.exit(sys.version_info < (3, 10))'
    for python in ${PYTHON:-} python3 python3.1{4,3,2,1,0} "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[0-4]*/bin/python; do
        "$python" -c "$supported" 2>/dev/null && echo "$python" && return
    done
    echo "seqlm needs Python 3.10 or later with its venv module; set PYTHON to one" >&2
    return 1
}

# auditwheel gives the wheel the oldest tag that it fits, and a private copy of the compiler's OpenMP.
build_wheel() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    SEQLM_READY_KERNELS=1 python -m build --outdir "$scratch"
    openmp=$(realpath "$(${CXX:-g++} -print-file-name=libgomp.so)")
    AUDITWHEEL_LD_LIBRARY_PATH=$(dirname "$openmp") auditwheel repair --wheel-dir dist "$@" "$scratch"/*.whl
}

venv=${VENV:-$PWD/.venv}
if [ ! -x "$venv/bin/pip" ]; then
    python=$(suitable_python)
    "$python" -m venv "$venv"
fi
export PATH="$venv/bin:$PATH"
pip install --quiet --disable-pip-version-check "${packages[@]}"

case "$1" in
    demo) seqlm demo "${@:2}" ;;
    test) pytest --numprocesses auto --maxprocesses 4 --dist worksteal "${@:2}" ;;
    lint) ruff check . && ruff format --check . && mypy && lint-imports ;;
    wheel) build_wheel "${@:2}" ;;
esac
