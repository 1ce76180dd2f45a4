# What ./dev package builds with.
name: lazuli-package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build=0.63
