// Internal. What runs really change, under the paths that the user has made writable.
//
// A run that finds an earlier one's checkpoint may train nothing, and so pass. Each file is
// therefore kept as it was before its first change, so that such a run can be repeated on those.
#pragma once

#include <rankcheck/harness/containment/disk.h>

#include <optional>

namespace rankcheck::harness {

class RealChanges {
 public:
  // Runs are numbered from 1. What loading the subject changes is there for all of them.
  static constexpr int64_t kLoading = 0;

  // The originals are kept in `folder`.
  RealChanges(const Names& writable, std::string folder);

  bool is_writable(const std::string& path) const;
  // True for a folder that has to be made before a writable path can be.
  bool leads_to_writable(const std::string& path) const;

  // These come before the change. With `replaces_all`, nothing that was in the file stays.
  void will_change(const std::string& path, int64_t run, bool replaces_all = false);
  void will_move(const std::string& from, const std::string& to, int64_t run);

  // Whether another run has changed this path, or a folder above it; or an entry of this folder.
  bool is_left_by_another(const std::string& path, int64_t run) const;
  bool holds_what_another_left(const std::string& folder, int64_t run) const;

  // Hides all that runs have changed.
  void undo_in(Disk& disk) const;
  // A line for each change that stands, the most harmful first.
  Names list() const;

 private:
  struct Change {
    struct stat before;
    std::optional<std::string> original;  // as the first run found it; empty if there was none
    int64_t run = kLoading;               // the earliest that has left something in it
  };

  Names writable_;
  std::string folder_;
  std::map<std::string, Change> changes_;
  int64_t originals_ = 0;
};

}  // namespace rankcheck::harness
