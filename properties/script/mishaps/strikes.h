// Internal. Runs a case's event and judges what it leads to. A lenient case is judged in the same
// way.
#pragma once

#include <rankcheck/properties/script/mishaps/mishap.h>
#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {

bool is_lenient(const harness::Trial& trial);
// Of the case without its event, if the search has run that already.
const Profile* known_profile(const harness::Trial& trial);

// They come after all those of the case without its event, and only if that has completed.
harness::Jobs next_event_jobs(const harness::Trial& trial);
// The run with the event, or of a lenient case; null if there is none.
const harness::Run* struck_run(const harness::Trial& trial);
// As Kind::reconsider, for a trial that has such a run.
void judge_strike(const harness::Trial& trial, const Names& properties,
                  std::vector<harness::Outcome>& outcomes);
// As Kind::skipped. The report names those that never fired at its end.
harness::Declarations unfired_in(const harness::Trial& trial);

void learn_of_events(const harness::Trial& trial, const std::vector<harness::Outcome>& outcomes,
                     Learnt& learnt);

}  // namespace rankcheck::properties::script
