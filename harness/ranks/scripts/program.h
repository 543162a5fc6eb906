// Internal. One Python process of a script's run. It may be a rank, a launcher or a helper, and
// which of those shows only once it joins a group.
#pragma once

#include <rankcheck/harness/ranks/scripts/interpreters.h>

#include <deque>
#include <set>

namespace rankcheck::harness {

// It follows the line of a use that a rank's launcher has made.
inline constexpr std::string_view kInLauncher = ", in its launcher";

struct Program {
  std::string name;  // the same in every run; its parent's is the start of it
  Program* parent = nullptr;
  int64_t node = 0;
  int64_t index = 0;  // which chooses its hash seed, and differs from its siblings'
  // What it has said at the door. Null for a rank that we start ourselves.
  Json call;
  Interpreter* interpreter = nullptr;
  // It works for a rank that has joined, as a loader's spawned worker does, or for an import.
  bool is_helper = false;

  // The process that the launcher has started. It only waits, and passes signals on to `process`,
  // which is a fork of a host with its descriptors.
  std::optional<Peer> proxy;
  std::shared_ptr<RankProcess> process;  // null until it may start
  bool is_hosts_child = true;
  pid_t pid = 0;
  std::string journal;
  // Once it has told of its ending, it exits when this is closed.
  Descriptor leash;

  std::optional<size_t> rank;
  std::optional<size_t> armed_as;  // the rank whose interventions it has had from its start
  std::deque<Json> unheard;        // what it has told while it was no rank
  Json joining;                    // its last request to join a group
  bool has_joined = false;         // the one that is judged
  int64_t events_before = 0;       // that its rank had told of, as another process
  // For one of several launchers, the ranks that it starts. Its uses of files count as the first's.
  std::set<size_t> launches;
  bool is_held = false;  // such a launcher, before a use
  Json ending;
  bool is_importing = false;
  bool is_silent = false;
  std::optional<int> status;  // as waitpid gives it
  double cpu_seconds = 0;

  bool waits_to_start() const { return !process && !status; }
  bool has_failed() const { return !ending.is_null() && ending.at("type") == "raised"; }
  bool is_below(const Program& other) const { return other.is_above(name); }
  bool is_above(const std::string& other) const { return other.starts_with(name + '/'); }
};

}  // namespace rankcheck::harness
