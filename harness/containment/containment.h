// Internal. Keeps a subject's runs from changing the machine, and from seeing each other's files.
//
// A seccomp filter stops each system call that names a file, an address or another process, and a
// thread of ours handles it through ptrace. That needs no privilege, no namespace and no mount, and
// no code can go round it. If we die, the kernel kills the traced processes.
#pragma once

#include <rankcheck/harness/containment/changed_files.h>
#include <rankcheck/harness/containment/enclosure.h>
#include <rankcheck/harness/containment/real_changes.h>
#include <rankcheck/harness/containment/sockets.h>
#include <rankcheck/harness/model/observation.h>
#include <rankcheck/harness/model/subject.h>
#include <rankcheck/harness/process/keeper.h>

namespace rankcheck::harness {

// The first has this machine's.
std::string name_of_node(int64_t node);

class Containment {
 public:
  // Throws UsageError for a writable path that makes no sense.
  explicit Containment(const Access& access);

  // For the harness's own files, which a run really shares with it.
  const std::string& shared_folder() const { return shared_; }
  // It is on the disks that are made after this.
  std::string temporary_folder(int64_t node);
  // The disks that are made after this have the real file `source` at `path`, if its folder exists.
  void show(const std::string& path, const std::string& source);
  // It resolves to this machine.
  std::string host_name(int64_t node);

  // For the processes that load the subject. What is written through it
  // is there at the start of every run.
  View loading_view(std::shared_ptr<Enclosure> enclosure);
  // With a disk of its own.
  View view_for_a_run(std::shared_ptr<Enclosure> enclosure, const Disk* from = nullptr);
  // A copy of one that a run has left and that outlives it, or else of the one on which the subject
  // was loaded.
  std::shared_ptr<Disk> new_disk(const Disk* from = nullptr);

  // For a run that has no real writes of its own: shows the user's files as they were.
  void hide_real_changes(Disk& disk);

  // After a run. Notes in it what was denied, if that may be why it broke down. False if the run is
  // void, since it has met another's leftovers or has lacked a copy; later views mend that.
  // Throws UsageError if a write was forbidden.
  bool review(const Enclosure& enclosure, Run& run);
  void remember_denials(const Enclosure& enclosure);
  // What was really changed, and what was denied.
  Names side_effects();

  // The rest is for the handlers of calls, which run one at a time under this lock.
  std::recursive_mutex mutex;
  const Access access;
  bool is_ours(const std::string& path) const { return is_inside(path, root_); }
  bool is_shared(const std::string& path) const { return is_inside(path, shared_); }
  bool can_run_programs() const;
  // Ends a run that changes a real file which it has open already. Later runs copy the file first.
  void repeat_with_copy_of(const std::string& file, Enclosure& enclosure);
  bool is_copied_first(const std::string& file) const { return changed_files_.covers(file); }
  RealChanges& real_changes() { return real_changes_; }
  Sockets& sockets() { return sockets_; }
  Names changed_plain_paths;  // for plain_folders.h
  // The user has allowed everything, and the system does not let us watch.
  std::atomic<bool> is_untraced = false;

 private:
  std::string folder(const std::string& name) const;
  void add_host_name(const std::string& name);

  Keeper keeper_;
  std::string root_;
  std::string shared_;
  RealChanges real_changes_;
  Sockets sockets_;
  std::shared_ptr<Disk> start_;
  // Copies of that, as it was after so many changes, which their runs have left untouched.
  struct Spares {
    std::mutex mutex;
    std::vector<std::pair<int64_t, std::unique_ptr<Disk>>> disks;
  };
  std::shared_ptr<Spares> spares_ = std::make_shared<Spares>();
  int64_t runs_ = 0;
  bool is_undoing_ = false;
  ChangedFiles changed_files_;
  Enclosure all_;  // gathers the denials
};

}  // namespace rankcheck::harness
