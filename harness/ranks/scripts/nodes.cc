#include <rankcheck/harness/containment/snapshots.h>
#include <rankcheck/harness/ranks/scripts/nodes.h>

namespace rankcheck::harness {
namespace {

Names temporary_folders(Containment& containment, int64_t nodes) {
  Names folders;
  for (int64_t node = 0; node < nodes; ++node)
    folders.push_back(containment.temporary_folder(node));
  return folders;
}

}  // namespace

// The folders come first, so that the disks have them.
Nodes::Nodes(Site& site, const Launch& launch, std::shared_ptr<Enclosure> enclosure,
             const std::string& door, bool may_write)
    : containment_(site.containment),
      keeps_disks_(launch.keeps_disks),
      temporary_(temporary_folders(containment_, launch.nodes)),
      first_(containment_.view_for_a_run(std::move(enclosure), launch.disks.at(0).get())),
      disks_({first_.disk}) {
  first_.may_write =
      first_.may_write && may_write && !launch.takes_snapshots && launch.restarts == 0;
  first_.entrance = std::make_shared<Entrance>(site.entrance(door));
  for (size_t node = 1; node < launch.disks.size(); ++node)
    disks_.push_back(containment_.new_disk(launch.disks[node].get()));
  if (!launch.takes_snapshots) return;
  for (size_t node = 0; node < disks_.size(); ++node) {
    if (!launch.disks[node]) containment_.hide_real_changes(*disks_[node]);
  }
  first_.enclosure->snapshots = std::make_shared<Snapshots>(disks_);
}

void Nodes::conclude(Run& run) const {
  if (keeps_disks_) run.disks.assign(disks_.begin(), disks_.end());
  const std::scoped_lock lock(containment_.mutex);
  const auto snapshots = std::exchange(first_.enclosure->snapshots, nullptr);
  if (snapshots) snapshots->end(*first_.enclosure);
  run.snapshots = snapshots;
}

Seat Nodes::seat(int64_t node, std::string name, const std::string& journal) const {
  Seat seat = std::make_shared<View>(first_);
  seat->disk = disks_[node < std::ssize(disks_) ? node : 0];
  seat->host_name = containment_.host_name(node);
  seat->node = node;
  seat->name = std::move(name);
  if (!journal.empty()) seat->journal = std::make_shared<Journal>(journal);
  return seat;
}

int64_t Nodes::offer(const Seat& seat) {
  const std::scoped_lock lock(containment_.mutex);
  offered_.push_back(seat);
  first_.enclosure->seats.push_back(seat);
  return std::ssize(offered_) - 1;
}

std::string Nodes::host_name(int64_t node) const {
  containment_.host_name(node);
  return name_of_node(node);
}

// A command may use more nodes than its ranks do.
const std::string& Nodes::temporary_folder(int64_t node) const {
  return temporary_[node < std::ssize(temporary_) ? node : 0];
}

}  // namespace rankcheck::harness
