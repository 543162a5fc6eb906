// Internal. One restart, what it has shown, and that in words.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/script/continuity.h>

namespace rankcheck::properties::script {

struct Restart {
  const harness::Run* run;
  std::shared_ptr<const Timeline> unbroken;
  int64_t last;  // the round whose files it has had
  Continuity continuity;
  bool is_in_epoch = false;

  bool has_broken_down() const;
  // False if it has neither resumed, nor failed in trying to.
  bool is_judged() const;
  // "a restart from the save after step 6"
  std::string name() const;
  // The lines of the save and of the load, as a sentence.
  std::string whereabouts() const;
  // Its lapses and its whereabouts, which start "after " and these words.
  std::string story(const std::string& of_restart) const;
  harness::Outcome failure(const harness::Trial& trial, std::string message, std::string tag) const;
};

}  // namespace rankcheck::properties::script
