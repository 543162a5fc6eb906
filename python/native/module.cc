#include "bindings.h"

PYBIND11_MODULE(_native, module) {
  using namespace rankcheck::native;
  module.doc() = "Internal. Import it as rankcheck._loader.native.";
  bind_collectives(module);
  bind_gather(module);
  bind_groups(module);
  bind_samplers(module);
}
