// Internal. The further runs with which the properties of training settle a doubt.
#pragma once

#include <rankcheck/properties/script/course.h>
#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {

struct Probe {
  std::string purpose;  // which names it within its trial, and follows "probing"
  std::optional<int64_t> steps;
  Names on_all;                    // the sorts of intervention
  std::optional<int64_t> flipped;  // the rank whose gradients are turned round
  bool is_alone = false;           // on one process
};

inline const Probe kOnOneProcess = {.purpose = "one process", .is_alone = true};

// What a property makes of a trial so far. Its outcome stands if the probe is never run.
struct Inquiry {
  harness::Outcome outcome;
  std::optional<Probe> next;
};

harness::Job job_for(const harness::Trial& trial, const Probe& probe);

// Null until it has run.
const harness::Run* run_of(const harness::Trial& trial, const Probe& probe);

// The history that shows the case's training. That is its own, unless a loss scaler has skipped
// every step there. It is then that of a run whose gradients are kept from overflowing.
const History& training_in(const harness::Trial& trial);

// Why a property of training has nothing to judge; none if two ranks have trained.
std::optional<harness::Outcome> lack_of_training(const History& history);

// The job that `inquire` waits for, if any.
harness::Jobs probes_for(const harness::Trial& trial, Inquiry (*inquire)(const harness::Trial&));

// Fills in a property's `judge` and `probes`.
template <Inquiry (*kInquire)(const harness::Trial&)>
ScriptProperty inquiring(harness::PropertyInfo info, void (*follow)(History&)) {
  return {std::move(info), follow,
          [](const harness::Trial& trial) { return kInquire(trial).outcome; },
          [](const harness::Trial& trial) { return probes_for(trial, kInquire); }};
}

}  // namespace rankcheck::properties::script
