name: rankcheck
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pytorch-cpu=2.14.1
  - libtorch=2.14.1
  # Building
  - gxx_linux-64
  - auditwheel
  - ccache
  - cmake
  - ninja
  - patchelf
  - pip
  - pybind11
  - scikit-build-core
  - sysroot_linux-64=2.28  # later ones mark programs as x86-64-v2, which manylinux refuses
  # Libraries
  - chardet>=7.4
  - cli11
  - fmt
  - libhwy
  - nlohmann_json
  - numpy
  - pugixml
  - rapidcheck
  - safetensors
  - tomlplusplus
  # Tests, linters and benchmark peers
  - clang-22  # for the headers that clang-tidy needs
  - clang-tools=22
  - gtest
  - jsonschema
  - matplotlib-base
  - mypy=1.20
  - openmpi
  - pytest
  - ruff=0.16
