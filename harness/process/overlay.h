// Internal. A view of the working folder in which writes go elsewhere, and are thrown away.
//
// It is Linux's overlay file system, mounted on the folder itself in a mount namespace of its own.
// So it holds for absolute paths, C++ code and child processes too, nothing is copied until it is
// written, and no crash can leave the folder changed.
#pragma once

#include <rankcheck/harness/data/descriptor.h>
#include <rankcheck/harness/data/error.h>

#include <filesystem>

namespace rankcheck::harness {

class Overlay {
 public:
  // What is written goes below `scratch`. Throws UsageError if the system allows no such mount.
  explicit Overlay(const std::filesystem::path& scratch);

  // The namespaces that a process must enter, in this order, as paths to open.
  Names namespaces() const;

 private:
  std::vector<Descriptor> namespaces_;
};

}  // namespace rankcheck::harness
