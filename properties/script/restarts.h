// Internal. The runs with which a script's saves are tried.
//
// One short restart from the files that the case has left shows whether the script reads a save at
// all. If so, it is run again, unbroken, with a record of its rounds and with snapshots of its
// files after a few saves. Each later restart begins on one of those.
#pragma once

#include <rankcheck/harness/containment/snapshots.h>
#include <rankcheck/properties/script/probes.h>
#include <rankcheck/properties/script/restart.h>

namespace rankcheck::properties::script {

// Each function throws Wanted until its runs have been made.
class Restarts {
 public:
  // Throws Unjudged for a script that does not resume.
  explicit Restarts(const harness::Trial& trial);

  // False once other cases have shown all that this one could.
  static bool are_due(const harness::Trial& trial);
  // A later case gets one restart, unless its nodes have disks of their own.
  bool is_brief() const;

  // The rounds with a snapshot.
  const Ints& saves() const { return saves_; }
  const harness::Snapshots& snapshots() const { return *unbroken_run_->snapshots; }
  Restart after(int64_t save) const;
  // Those from whole saves that can be judged, up to the first that fails. Throws Unjudged if there
  // is none.
  std::vector<Restart> whole() const;
  // From the first save that `first` has made.
  std::optional<Restart> again(const Restart& first) const;
  Restart on_ranks(int64_t world, const Restart& like) const;
  Restart from_crash(int64_t save, size_t index) const;
  // Settles a doubtful update, and so may add a lapse.
  void probe_update(Restart& restart) const;

  bool has_repeatable_rates = true;
  std::string ending_when_done;  // how a restart of the finished job breaks down, if it does

 private:
  void require_resuming();
  void choose_saves();
  const harness::Run& run(const Probe& probe) const;
  Probe unbroken(std::string purpose) const;
  Probe restart(std::string purpose, const harness::Disks& disks, const Timeline& timeline,
                int64_t last) const;
  Restart judged(const Probe& probe, std::shared_ptr<const Timeline> timeline, int64_t last) const;
  Ints later_saves(int64_t save) const;
  int64_t rounds_after_a_save() const;

  const harness::Trial& trial_;
  const Checkpoints& plain_;
  Ints all_saves_;
  Ints saves_;
  const harness::Run* unbroken_run_ = nullptr;
  std::shared_ptr<const Timeline> unbroken_;
};

}  // namespace rankcheck::properties::script
