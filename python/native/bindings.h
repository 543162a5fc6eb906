// Internal. The parts of rankcheck._native, one to a file. python/rankcheck/_native.pyi types them.
#pragma once

#include <pybind11/pybind11.h>

namespace rankcheck::native {

namespace py = pybind11;

void bind_collectives(py::module_& module);
void bind_gather(py::module_& module);
void bind_groups(py::module_& module);
void bind_samplers(py::module_& module);

}  // namespace rankcheck::native
