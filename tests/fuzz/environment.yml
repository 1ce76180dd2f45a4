# libFuzzer, for ./dev fuzz.
name: lazuli-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - compiler-rt_linux-64=19.1.7
