// Internal. The processes of one run, or of one pool, and what they were not let do.
#pragma once

#include <rankcheck/harness/containment/disk.h>
#include <rankcheck/harness/containment/journal.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>

namespace rankcheck::harness {

class Containment;
class Snapshots;
struct Entrance;
struct View;

// A rank, and all that it has started, see what its seat holds.
using Seat = std::shared_ptr<View>;

// Any thread may use it, also while a call is being handled.
class Enclosure {
 public:
  void admit(pid_t thread);
  void release(pid_t thread, int status);
  // As waitpid gives it; none until it has ended.
  std::optional<int> status_of(pid_t thread) const;
  bool is_empty() const;
  std::set<pid_t> threads() const;
  // True for one that has ended too, since its parent may not know that yet.
  bool has_had(pid_t thread) const;
  // Whether any of its processes has this real file open, or mapped.
  bool holds(const std::string& path) const;
  // Kills its processes, even those that have left their parent and their session.
  void end();

  // A call has not done what it would on the real machine. The subject may well cope.
  void deny(const std::string& words);
  Names denials() const;
  // A write was stopped, since it could not be kept private. That ends the check.
  void forbid(const std::string& words);
  // Throws UsageError after forbid().
  void require_nothing_forbidden() const;

  std::atomic<bool> has_written = false;
  // Under a writable path, it has found what another run really left there.
  std::atomic<bool> has_met_leftovers = false;
  // It was ended, since it has changed a file that it had open as the real one, or a plain folder.
  std::atomic<bool> must_be_repeated = false;

  // It has looked in vain for a path that one of its earlier runs had written, on that run's disk.
  std::atomic<bool> has_missed_a_file = false;
  // The first run to write each path, under the containment's lock.
  std::map<std::string, int64_t> written;

  // The ports that it has asked for while another program had them, each with the one that it got.
  std::map<uint16_t, uint16_t> moved_ports;
  // For plain_folders.h, with the links that lead to them. Under the containment's lock.
  std::set<std::string> plain_folders;
  // Those that a process may ask to move to, by their position. Under the containment's lock.
  std::vector<std::weak_ptr<View>> seats;

  // Null unless a later run may start from this one's files. Under the containment's lock.
  std::shared_ptr<Snapshots> snapshots;

  // For deferred_copies.h, under the containment's lock.
  struct {
    std::set<std::string> files;
    std::set<std::pair<uint64_t, uint64_t>> mappings;  // where any of its processes has had one
    std::set<std::pair<int64_t, int>> filters;         // the processes that were given one
  } deferred;

 private:
  mutable std::mutex mutex_;
  std::set<pid_t> alive_;
  std::map<pid_t, std::optional<int>> ever_;
  bool has_ended_ = false;
  Names denials_;
  std::string forbidden_;
};

// The machine as one node of one run sees it.
struct View {
  Containment* containment;
  std::shared_ptr<Enclosure> enclosure;
  std::shared_ptr<Disk> disk;
  int64_t run;
  bool may_write;         // really, under the writable paths
  std::string host_name;  // empty for the real one
  // That of a pool's next run. Its ranks get there one by one, and the last one frees this view.
  std::shared_ptr<View> next;
  std::shared_ptr<Journal> journal;  // only for the rank of a program

  // For entrance.h. A Python that is started here is named after this view and its position, which
  // is the same in every run.
  std::shared_ptr<const Entrance> entrance;
  int64_t node = 0;
  std::string name;
  int64_t pythons = 0;
};

}  // namespace rankcheck::harness
