# The conda package that ./dev package builds. Its versions are those of environment.yml.
package:
  name: lazuli
  version: 0.1.0

source:
  path: ..

build:
  script:
    - cmake -B out -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=$PREFIX
      -DCMAKE_INSTALL_LIBDIR=lib -DLAZULI_DOT_PROGRAM=dot
      -DLAZULI_BUILD_TESTS=OFF -DLAZULI_BUILD_EXAMPLES=OFF -DLAZULI_BUILD_BENCHMARKS=OFF
    - cmake --build out --parallel $CPU_COUNT --target install

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake
    - ninja
    - libgomp
  host:
    - llvmdev 19.1.*
    - zlib
    - libxml2-devel
    - onednn 3.13.* omp*
    - sleef 3.9.*
    - libhwy 1.4.*
    - openblas 0.3.* pthreads*
    - libgfortran
    - ocl-icd
    - opencl-headers
    - libonnx 1.22.*
    - libprotobuf
    - libabseil
    - dlpack 1.*
    - mpich 4.3.*
    - libboost-headers
    - nlohmann_json
    - libzip
    - cli11
  run:
    - ${{ pin_compatible("onednn", upper_bound="x.x") }}
    - onednn * omp*
    - libllvm19 19.1.*
    - libonnx 1.22.*
    - libgfortran5
    - ocl-icd-system
  ignore_run_exports:
    from_package: [zlib, libxml2-devel, openblas]
  run_exports:
    - ${{ pin_subpackage("lazuli", upper_bound="x.x") }}

# These run in a new environment, which has only the package and a compiler.
tests:
  - script:
      - lazuli check examples/layer.lz
      - cmake -S tests/package/app -B app -G Ninja -DCMAKE_PREFIX_PATH=$PREFIX
      - cmake --build app
      - env -i app/app
    files:
      source: [examples/layer.lz, tests/package/app/]
    requirements:
      run:
        - ${{ compiler("cxx") }}
        - cmake
        - ninja

about:
  summary: NumPy-style arrays for C++20, at fused, compiled speed
  license: Apache-2.0
  license_file: LICENSE
