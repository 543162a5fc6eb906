#include <rankcheck/impl/collectives.h>

#include <pybind11/chrono.h>
#include <rankcheck/impl/shm.h>
#include <torch/csrc/utils/pybind.h>

#include "bindings.h"

namespace rankcheck::native {

void bind_collectives(py::module_& module) {
  module.def("simulate", &impl::simulate, py::call_guard<py::gil_scoped_release>());
  module.def("make_shm", &impl::make_shm, py::call_guard<py::gil_scoped_release>());
}

}  // namespace rankcheck::native
