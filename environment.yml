# The toolchain and libraries that ./dev installs, from conda-forge.
name: lazuli
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - llvmdev=19.1.7
  - zlib=1.3  # LLVM's CMake package needs these two.
  - libxml2-devel=2.15
  - onednn=3.13.4=omp*
  - sleef=3.9
  - libhwy=1.4  # For its vector quicksort.
  - openblas=0.3.34=pthreads*  # Its OpenMP build would replace libgomp in the whole environment.
  - ocl-icd=2.3
  - ocl-icd-system=1  # Lets that loader see the drivers of the system.
  - opencl-headers=2025.06.13
  - pocl-cpu=7.1  # The OpenCL device for tests.
  - clblast=1.5.2  # Only a benchmark's baseline.
  - libonnx=1.22.0
  - onnx=1.22.0  # Only for its test data.
  - scikit-learn=1  # Only for its handwritten digits.
  - dlpack=1.3
  - mpich=4.3
  - libboost-headers=1.91
  - nlohmann_json=3.12
  - libzip=1.12  # For .npz files.
  - cli11=2.7
  - graphviz
  - gtest=1.18
  - benchmark=1.9
  - python=3.11
  - numpy=2
  - scipy=1
  - ruff=0.16
  - mypy=2
