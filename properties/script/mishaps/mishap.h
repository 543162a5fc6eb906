// Internal. A mishap is what users know as an event: something rare that a long job meets. (An
// event here is anything that a rank tells of.) Each has a file in this folder, and one among the
// worker's interventions.
#pragma once

#include <rankcheck/properties/script/mishaps/profile.h>

namespace rankcheck::properties::script {

// It is past the steps in which a wrapper still arranges itself.
constexpr int64_t kUsualStep = 3;

// What has come of a case with an event.
struct Strike {
  ScriptCase c;
  bool has_fired = false;
  bool has_failed = false;
  bool has_new_lines = false;
  int64_t traits = 0;   // that `alike-batch` has found
  std::string trouble;  // why its run was set aside
};

struct Aim {
  int64_t step;
  int64_t way = 0;
};

using Interventions = std::vector<harness::Intervention>;

struct Mishap {
  std::string name;
  // The most promising first; none if nothing could notice it. `earlier` are its own strikes.
  std::vector<Aim> (*aims)(const Profile&, const std::vector<Strike>& earlier, bool more);
  Interventions (*strike)(const ScriptCase&, const Profile&);
  // "at step 3 rank 1's output was NaN"
  std::string (*story)(const ScriptCase&, const Profile&, const Habits& struck);
  std::string advice;
  bool has_moment = true;  // its rank and its step matter
  // Only for ordinary data, with which an error or a NaN is a fault too unless one process has it.
  Interventions (*strike_alone)(const ScriptCase&, const Profile&, const Habits& struck) = nullptr;
  // Only for an order to stop, which lets a rank end while others wait.
  Interventions (*strike_at_once)(const ScriptCase&, const Profile&) = nullptr;
};

// Each is in the file of its name.
Mishap nan_output();
Mishap out_of_memory();
Mishap clock_jump();
Mishap late_signal();
Mishap short_data();
Mishap alike_batch();

const std::vector<Mishap>& mishaps();
// By its position in event_names().
inline const Mishap& mishap(int64_t event) { return mishaps().at(event - 1); }

// An early step, with as many again after it.
inline int64_t usual_step(const Profile& profile) {
  return std::clamp<int64_t>(profile.last_step() / 2, 1, kUsualStep);
}

// In the last pass of the step, since the others may reduce nothing. On all ranks that share the
// batch.
Interventions in_batch(const char* sort, const ScriptCase& c, const Profile& profile);
// On the case's rank at its step, and on the others `lag` steps later.
Interventions in_turn(const char* sort, const ScriptCase& c, const Profile& profile, int64_t lag,
                      const Json& point = Json::object());

}  // namespace rankcheck::properties::script
