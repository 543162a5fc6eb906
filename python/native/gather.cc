#include <rankcheck/impl/gather.h>

#include <torch/csrc/utils/pybind.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "bindings.h"

namespace rankcheck::native {

void bind_gather(py::module_& module) {
  using Group = c10::intrusive_ptr<c10d::ProcessGroup>;
  using impl::Gradient;

  py::enum_<Gradient>(module, "Gradient")
      .value("local", Gradient::kLocal)
      .value("scaled", Gradient::kScaled)
      .value("sum", Gradient::kSum);

  module.def(
      "all_gather_with_grad",
      [](const at::Tensor& tensor, const Group& group, Gradient gradient) {
        return impl::all_gather_with_grad(tensor, group, gradient);
      },
      py::call_guard<py::gil_scoped_release>());
  module.def(
      "all_gather_no_grad",
      [](const at::Tensor& tensor, const Group& group) {
        return impl::all_gather_no_grad(tensor, group);
      },
      py::call_guard<py::gil_scoped_release>());
}

}  // namespace rankcheck::native
