# shellcheck shell=bash
# What the other scripts share. They source it.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=$root/build

# So that checkouts in different folders share the compiler cache, precompiled headers and all.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros
# The name c++ does not tell ccache which compiler it is.
[[ -n ${CXX:-} ]] || export CCACHE_COMPILERTYPE=gcc

step() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS" >&2; }

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# A job for each core, as far as there is a gigabyte of memory for it.
job_count() {
  awk -v cores="$(nproc)" '/^MemTotal/ { fit = int($2 / 1e6); print (fit < 1 ? 1 : fit < cores ? fit : cores) }' \
    /proc/meminfo
}

# Usage: configure [CMAKE_OPTION...]
configure() {
  local options=(--log-level=WARNING "$@")
  if [[ ! -f $build_dir/CMakeCache.txt ]]; then
    options+=(-G Ninja)
    if command -v ccache >/dev/null; then options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  fi
  cmake -S "$root" -B "$build_dir" "${options[@]}" >&2
}

# Usage: configure_clang NAME [CMAKE_OPTION...]
# From here on, the build is made in build-NAME, by clang with g++'s C++ library.
configure_clang() {
  build_dir=$root/build-$1
  unset CCACHE_COMPILERTYPE
  CC=clang-22 CXX="clang++-22 --gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)")" \
    configure -DTFLSERVE_TESTS=ON "${@:2}"
}

# Usage: configure_sanitized address|thread|coverage
configure_sanitized() {
  local flags="-O1 -gline-tables-only -DNDEBUG" options=()
  case $1 in
    address) options=("-DTFLSERVE_SANITIZE=address,undefined" -DTFLSERVE_FUZZ=ON) ;;
    thread) options=(-DTFLSERVE_SANITIZE=thread) ;;
    coverage) flags+=" -fprofile-instr-generate -fcoverage-mapping" ;;
  esac
  configure_clang "$1" -DCMAKE_BUILD_TYPE=None "-DCMAKE_CXX_FLAGS=$flags" "${options[@]}"
  export TSAN_OPTIONS=halt_on_error=1:suppressions=$root/tests/fuzz/tsan_suppressions.txt
  export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1:suppressions=$root/tests/fuzz/ubsan_suppressions.txt
}

# Usage: build TARGET...
build() {
  cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" \
    --target "$@" >&2
}

# Puts .venv on the PATH, with the packages of tests/requirements.txt in it.
use_python() {
  local venv=$root/.venv wanted=$root/tests/requirements.txt
  if ! cmp --silent "$wanted" "$venv/requirements.txt"; then
    python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --no-compile --requirement "$wanted"
    cp "$wanted" "$venv/requirements.txt"
  fi
  PATH=$venv/bin:$PATH
}

# Usage: use_conda_tools NAME PACKAGE...
# Puts programs that Debian lacks on the PATH, from conda-forge, in build/tools/NAME.
use_conda_tools() {
  local prefix=$root/build/tools/$1
  shift
  if [[ ! -d $prefix/bin ]]; then
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$@" >&2 || return
  fi
  PATH=$prefix/bin:$PATH
}

# Usage: wait_for SECONDS COMMAND...
wait_for() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.5
  done
}
