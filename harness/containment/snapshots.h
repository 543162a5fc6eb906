// Internal. A run's disks as they stood at chosen moments, so that a later run can start from what
// a crash would have left. Nothing is killed.
//
// A rank asks for a snapshot after a save, and names it by a number. It may also ask beforehand
// that the way there be followed, and a snapshot is then taken before each change. Snapshots never
// change, so those that have the same content of a file share one copy.
//
// While the run lasts, all is called under the containment's lock.
#pragma once

#include <rankcheck/harness/containment/disk.h>
#include <rankcheck/harness/model/observation.h>

#include <chrono>

namespace rankcheck::harness {

class Enclosure;

class Snapshots {
 public:
  enum Deed { kFill, kMake, kRename, kRemove };
  struct Crash {
    Disks disks;
    Deed deed;         // that it came just before; or in the middle of, for `is_torn`
    std::string path;  // for a rename, the new name
    bool is_torn = false;
  };

  explicit Snapshots(std::vector<std::shared_ptr<Disk>> disks);

  // A rank's requests. A thread repeats either of the last two until it gets true, which is once
  // the whole run is at rest: a save may go on in the background, or on a slower rank.
  void follow(int64_t number);
  bool take(int64_t number, pid_t thread, const Enclosure& enclosure);
  bool let_others_go_first(pid_t thread, const Enclosure& enclosure);

  void before(Deed deed, const Disk& disk, const std::string& path);
  // The run depends on what is at this path; or on the names in this folder.
  void note_look(const std::string& path) { looks_.insert(path); }
  void note_listing(const std::string& folder) { listings_.insert(folder); }
  void end(const Enclosure& enclosure);

  // Empty if there is none.
  Disks at(int64_t number) const;
  // On the way to that snapshot, in their order.
  const std::vector<Crash>& crashes(int64_t number) const;
  // Some are missing, for lack of room or because there were too many.
  bool is_partial() const { return is_partial_; }
  // Whether this run has looked at anything in which these differ.
  bool could_tell_apart(const Disks& a, const Disks& b) const;

 private:
  using Time = std::chrono::steady_clock::time_point;
  struct Moment {
    Crash crash;
    size_t disk;
  };
  struct Version {
    struct stat status;
    std::string copy;
  };

  bool has_rested(pid_t thread, const Enclosure& enclosure);
  Disks snapshot();
  void keep_content(const std::string& from, const std::string& to);
  Disks torn(const std::vector<Moment>& way, size_t index, const Disks& last) const;

  std::vector<std::shared_ptr<Disk>> live_;
  std::map<int64_t, Disks> taken_;
  std::map<int64_t, std::vector<Moment>> ways_;
  mutable std::map<int64_t, std::vector<Crash>> crashes_;
  std::optional<int64_t> followed_;
  std::set<std::string> looks_;
  std::set<std::string> listings_;

  std::map<ino_t, Version> versions_;
  std::vector<Disks> replaced_;  // whose copies later snapshots may share
  int64_t room_ = 0;             // in bytes
  mutable bool is_partial_ = false;

  pid_t harness_;
  std::map<pid_t, Time> waiting_;  // since
  std::set<pid_t> lagging_;
  Time looked_;
  int64_t quiet_looks_ = 0;
};

}  // namespace rankcheck::harness
