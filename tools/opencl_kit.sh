#!/usr/bin/env bash
# Installed as `run` in the folder that `./dev opencl-kit` makes. It needs only a C library and a driver.
set -euo pipefail
cd "$(dirname "$0")"
export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export OCL_ICD_VENDORS=${OCL_ICD_VENDORS:-/etc/OpenCL/vendors}

case ${1:-} in
  devices) exec bin/lazuli devices ;;
  test) exec bin/lazuli_tests --gtest_brief=1 "${@:2}" ;;
  bench) exec bin/lazuli_opencl_bench ;;
  *) echo "usage: run devices | test [GOOGLETEST ARGS] | bench" >&2 && exit 2 ;;
esac
