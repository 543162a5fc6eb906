// Internal. The pretended nodes of one run: what the processes on each see of the machine.
#pragma once

#include <rankcheck/harness/ranks/scripts/site.h>

namespace rankcheck::harness {

class Nodes {
 public:
  // Without `may_write`, even what is under the writable paths stays private.
  Nodes(Site& site, const Launch& launch, std::shared_ptr<Enclosure> enclosure,
        const std::string& door, bool may_write);

  // For one process and all that it starts. Their uses of files go to the `journal`, if any.
  Seat seat(int64_t node, std::string name, const std::string& journal = "") const;
  // The number by which a process asks to move there.
  int64_t offer(const Seat& seat);

  // It resolves from then on.
  std::string host_name(int64_t node) const;
  const std::string& temporary_folder(int64_t node) const;
  // Gives it the disks and the snapshots that its launch has asked for.
  void conclude(Run& run) const;

 private:
  Containment& containment_;
  bool keeps_disks_;
  Names temporary_;
  View first_;
  std::vector<std::shared_ptr<Disk>> disks_;
  std::vector<Seat> offered_;
};

}  // namespace rankcheck::harness
