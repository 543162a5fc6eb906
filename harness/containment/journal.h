// Internal. Lists the files that a rank, and all that it has started, open, make, move and remove.
//
// The rank reads the list as it grows (the worker's observers/journal.py), and so learns what its
// subprocesses and its compiled code do. An entry is "THREAD USE SIZE FAILED TIME PATH" and a zero.
#pragma once

#include <rankcheck/harness/containment/disk.h>
#include <rankcheck/harness/data/descriptor.h>

namespace rankcheck::harness {

class Journal {
 public:
  explicit Journal(const std::string& path);

  // Before the call is made. `use` is "read", "fill", "append", "ensure", "replace" or "remove".
  void note(pid_t thread, std::string_view use, const Place& place) const;

 private:
  Descriptor file_;
};

}  // namespace rankcheck::harness
