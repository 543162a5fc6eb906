// Internal. A Python iterator over indices, as quick as that of a range.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <span>

namespace rankcheck::native {

// Written against the C API: a pybind11 __next__ would cost more than the whole shuffle, and a
// list of the indices twice what this does.
struct IndexIterator {
  PyVarObject head;
  Py_ssize_t used;

  int64_t* indices() { return reinterpret_cast<int64_t*>(this + 1); }

  static PyObject* next(PyObject* object) {
    auto* self = reinterpret_cast<IndexIterator*>(object);
    if (self->used == self->head.ob_size) return nullptr;
    return PyLong_FromLong(self->indices()[self->used++]);
  }

  static PyObject* length_hint(PyObject* object, PyObject* /*unused*/) {
    const auto* self = reinterpret_cast<IndexIterator*>(object);
    return PyLong_FromSsize_t(self->head.ob_size - self->used);
  }
};

inline pybind11::object iterate(std::span<const int64_t> indices) {
  static PyMethodDef methods[] = {
      {"__length_hint__", IndexIterator::length_hint, METH_NOARGS, nullptr}, {}};
  static PyType_Slot slots[] = {{Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
                                {Py_tp_iternext, reinterpret_cast<void*>(IndexIterator::next)},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec = {"rankcheck._native.IndexIterator", sizeof(IndexIterator),
                             sizeof(int64_t), Py_TPFLAGS_DEFAULT, slots};
  static PyObject* type = nullptr;  // guarded by the GIL
  if (type == nullptr) type = PyType_FromSpec(&spec);
  if (type == nullptr) throw pybind11::error_already_set();

  PyObject* object = PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type), indices.size());
  if (object == nullptr) throw pybind11::error_already_set();
  std::ranges::copy(indices, reinterpret_cast<IndexIterator*>(object)->indices());
  return pybind11::reinterpret_steal<pybind11::object>(object);
}

}  // namespace rankcheck::native
