#include <rankcheck/impl/groups.h>

#include <array>
#include <cmath>

#include "bindings.h"

namespace rankcheck::native {
namespace {

template <typename Label>
impl::Groups group_buffer(const py::buffer& buffer) {
  const py::buffer_info view = buffer.request();
  const std::span labels(static_cast<const Label*>(view.ptr),
                         view.size * view.itemsize / sizeof(Label));
  const py::gil_scoped_release release;
  return impl::Groups(labels);
}

// Numbers Python objects by first appearance, as a dict tells them apart.
class Numbering {
 public:
  explicit Numbering(py::function to_key) : to_key_(std::move(to_key)) {}

  // A long list of labels is mostly the same few objects, which are known by their address.
  uint32_t operator()(PyObject* label) {
    Recent& recent = recent_[reinterpret_cast<uintptr_t>(label) / 16 % recent_.size()];
    if (recent.label.ptr() != label) {
      recent.label = py::reinterpret_borrow<py::object>(label);
      recent.number = look_up(recent.label);
    }
    return recent.number;
  }

 private:
  struct Recent {
    py::object label;
    uint32_t number = 0;
  };

  uint32_t look_up(const py::object& label) {
    PyObject* raw = label.ptr();
    const bool plain = PyLong_CheckExact(raw) || PyUnicode_CheckExact(raw) ||
                       (PyFloat_CheckExact(raw) && !std::isnan(PyFloat_AS_DOUBLE(raw)));
    const py::object key = plain ? label : to_key_(label);
    PyObject* number = PyDict_SetDefault(known_.ptr(), key.ptr(), next_.ptr());
    if (number == nullptr) throw py::error_already_set();
    next_ = py::int_(known_.size());
    return PyLong_AsSize_t(number);
  }

  py::function to_key_;
  py::dict known_;
  py::int_ next_{0};
  std::array<Recent, 1021> recent_;
};

impl::Groups group_objects(const py::list& labels, py::function to_key) {
  Numbering number(std::move(to_key));
  impl::internal::Table table(labels.size());
  const std::span<uint32_t> numbers = table.entries();
  for (size_t i = 0; i < numbers.size(); ++i) {
    // A label's __hash__ or __eq__ is free to change the list.
    if (i >= static_cast<size_t>(PyList_GET_SIZE(labels.ptr()))) {
      throw py::value_error("the labels changed while they were read");
    }
    numbers[i] = number(PyList_GET_ITEM(labels.ptr(), i));
  }
  const py::gil_scoped_release release;
  return impl::Groups(numbers);
}

py::bytes group_numbers(const impl::Groups& groups) {
  std::vector<uint32_t> numbers(groups.samples());
  for (int64_t group = 0; group < groups.count(); ++group) {
    for (const uint32_t sample : groups[group]) numbers[sample] = group;
  }
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(uint32_t)};
}

}  // namespace

void bind_groups(py::module_& module) {
  py::class_<impl::Groups>(module, "Groups")
      .def_static("of_int64", &group_buffer<int64_t>)
      .def_static("of_uint32", &group_buffer<uint32_t>)
      .def_static("of_objects", &group_objects)
      .def("numbers", &group_numbers);
}

}  // namespace rankcheck::native
