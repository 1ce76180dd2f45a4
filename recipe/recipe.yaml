# The conda package that ./dev package builds. Its versions are those of environment.yml.
package:
  name: lazuli
  version: 0.2.0

source:
  path: ..

build:
  script:
    - cmake -B out -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=$PREFIX
      -DCMAKE_INSTALL_LIBDIR=lib -DLAZULI_DOT_PROGRAM=dot
      -DLAZULI_BUILD_PYTHON=ON -DPython_EXECUTABLE=$PYTHON -Dnanobind_DIR=$SP_DIR/nanobind/cmake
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
    - patchelf 0.19.*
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
    - python
    - nanobind 2.12.*
  run:
    - python
    - numpy >=2.1
    - libllvm19 19.1.*
    - libonnx 1.22.*
    - libgfortran5
    - ocl-icd-system
  ignore_run_exports:
    from_package: [zlib, libxml2-devel, openblas, onednn] # It has its own copy of the last two.
  run_exports:
    - ${{ pin_subpackage("lazuli", upper_bound="x.x") }}

# These run in a new environment, which has only the package and what each lists.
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
  - script:
      - pytest -p no:cacheprovider tests/python -k "not (jax or the_wheel or model)"
      - python -c "import lazuli.onnx"
    files:
      source: [tests/python/, docs/, README.md]
    requirements:
      run: [pytest, pytorch-cpu, numba, scikit-learn]

about:
  summary: NumPy-style arrays for C++20 and Python, at fused, compiled speed
  license: Apache-2.0
  license_file: LICENSE
