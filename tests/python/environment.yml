# What the Python package is tested beside. This JAX has a oneDNN of its own.
name: lazuli-python-tests
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.10.0
  - pytorch=2.10.0=cpu_mkl*
  - jax=0.10.2
  - jaxlib=0.10.2=cpu*
  - numba=0.68.0
  - numpy=2.5.4
  - scipy=1.18.1
  - scikit-learn=1
  - onnx=1.21.0
  - pytest
  - pip
