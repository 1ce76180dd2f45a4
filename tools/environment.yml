# The C++ linters. They are newer than the toolchain's LLVM, and so cannot share its environment:
# from version 22 on, clang-tidy skips system headers, which were most of its time.
name: lazuli-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1
  - clang-22=22.1  # For the headers that clang-tidy parses with.
  - nanobind=2.12  # For its headers.
