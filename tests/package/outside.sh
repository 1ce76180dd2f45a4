#!/usr/bin/env bash
# Builds and runs the project in app/ outside the checkout, as a user would.
#   outside.sh installed BUILD COMPILER   with the system's tools, against an installed lazuli
#   outside.sh fetched                    with the toolchain, and lazuli from a git URL
#   outside.sh fetched-in-part            the same, but compile only the app and a few of lazuli's files
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$root/tests/package/app" "$work/app"

if [[ $1 == installed ]]; then
  cmake --install "$2" --prefix "$work/prefix" >/dev/null
  cmake=$(PATH=/usr/bin:$PATH command -v cmake)
  env -i PATH=/usr/bin:/bin "$cmake" -S "$work/app" -B "$work/build" -DCMAKE_CXX_COMPILER="$3" \
    -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_CXX_FLAGS="-Wall -Wextra -Werror"
  env -i PATH=/usr/bin:/bin "$cmake" --build "$work/build"
else
  # A repository of the files as they stand, committed or not.
  git init --quiet --bare --initial-branch main "$work/lazuli.git"
  snapshot=(git -C "$root" --git-dir "$work/lazuli.git" --work-tree "$root")
  "${snapshot[@]}" add --all
  "${snapshot[@]}" -c user.name=test -c user.email= commit --quiet --message Snapshot
  export CCACHE_BASEDIR=$work
  cmake -S "$work/app" -B "$work/build" -G Ninja -DLAZULI_URL="file://$work/lazuli.git" \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DLAZULI_WITH_ONNX=OFF -DLAZULI_WITH_MPI=OFF
  if [[ $1 == fetched-in-part ]]; then
    cmake --build "$work/build" --parallel "$(nproc)" --target CMakeFiles/app.dir/main.cpp.o lazuli_common
    exit
  fi
  cmake --build "$work/build" --parallel "$(nproc)"
fi
env -i "$work/build/app"
