// Internal. The further runs with which the properties of training settle a doubt.
#pragma once

#include <rankcheck/properties/script/course.h>
#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {

struct Probe {
  std::string purpose;  // which names it within its trial, and follows "probing"
  std::optional<int64_t> steps;
  Names on_all;                            // the sorts of intervention
  std::optional<int64_t> flipped;          // the rank whose gradients are turned round
  bool is_alone = false;                   // on one process
  bool is_aside = false;                   // as for a Job
  std::vector<harness::Intervention> own;  // on single ranks, or with a point
  bool is_optional = false;                // as for a Job
  std::optional<ScriptCase> c;             // in place of the trial's
  std::function<void(harness::Launch&)> change;
};

// An inquiry that needs many probes throws this for the first that has yet to be made.
struct Wanted {
  Probe probe;
};

// It throws this where its probes cannot settle the matter.
struct Unjudged {
  std::string why;
  std::string remedy;
};

inline const Probe kOnOneProcess = {.purpose = "one process", .is_alone = true};

// What a property makes of a trial so far. Its outcome stands if the probe is never run.
struct Inquiry {
  harness::Outcome outcome;
  std::optional<Probe> next;
  std::string untried;  // a part that it could not judge
  std::string note;     // for the end of the report
};

harness::Job job_for(const harness::Trial& trial, const Probe& probe);

// Null until it has run.
const harness::Run* run_of(const harness::Trial& trial, const Probe& probe);

// What `completes` makes of one run.
harness::Outcome ending_of(const harness::Run& run);

// "raised KeyError at train.py:7", or kLeftOut; empty if the probe has ended well.
std::string how_it_broke(const harness::Run& run);
constexpr const char* kLeftOut = "did not fit into its --budget";

// The history that shows the case's training. That is its own, unless a loss scaler has skipped
// every step there. It is then that of a run whose gradients are kept from overflowing.
const History& training_in(const harness::Trial& trial);

// Why a property of training has nothing to judge; none if two ranks have trained.
std::optional<harness::Outcome> lack_of_training(const History& history);

// The job that `inquire` waits for, if any.
harness::Jobs probes_for(const harness::Trial& trial, Inquiry (*inquire)(const harness::Trial&));

// For an inquiry that throws Wanted and Unjudged.
template <Inquiry (*kInquire)(const harness::Trial&)>
Inquiry catching(const harness::Trial& trial) {
  try {
    return kInquire(trial);
  } catch (Wanted& wanted) {
    return {harness::Outcome::skipped(), std::move(wanted.probe)};
  } catch (const Unjudged& unjudged) {
    return {harness::Outcome::inapplicable(unjudged.why + "; " + unjudged.remedy)};
  }
}

// Fills in a property's `judge`, `probes` and `remarks`.
template <Inquiry (*kInquire)(const harness::Trial&)>
ScriptProperty inquiring(harness::PropertyInfo info, void (*follow)(History&)) {
  return {std::move(info), follow,
          [](const harness::Trial& trial) { return kInquire(trial).outcome; },
          [](const harness::Trial& trial) { return probes_for(trial, kInquire); },
          [](const harness::Trial& trial) {
            Inquiry inquiry = kInquire(trial);
            return Remarks{std::move(inquiry.untried), std::move(inquiry.note)};
          }};
}

}  // namespace rankcheck::properties::script
