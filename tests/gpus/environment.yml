# AMD's compiler, which needs no GPU. The libraries must be of clang's version.
name: lazuli-gpu-compilers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-19=19.1.7
  - rocm-device-libs=6.4.3
