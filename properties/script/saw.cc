#include <fmt/format.h>
#include <rankcheck/properties/script/probes.h>
#include <rankcheck/properties/script/replicas.h>

namespace rankcheck::properties::script {

using namespace harness;

Json what_it_saw(const Trial& trial, const Json& known) {
  if (trial.last(Role::kCase) == nullptr) return known;
  const std::vector<Course>& courses = Courses::in(history_of(trial));
  const auto most = [&](int64_t Course::* count) {
    return std::ranges::max(courses, {}, count).*count;
  };
  const auto replicated = std::ssize(training_in(trial).get<Replicas>().replicated);
  const Json saw = {{"world", trial.c.world},
                    {"steps", most(&Course::steps)},
                    {"skipped_steps", most(&Course::skipped)},
                    {"batches", std::max(most(&Course::fetched), most(&Course::learnt))},
                    {"replicated_parameters", replicated},
                    {"saves", most(&Course::saves)}};
  const auto worth = [](const Json& each) {
    return std::pair(each["replicated_parameters"] > 0, each["steps"].get<int64_t>());
  };
  return known.is_null() || worth(saw) > worth(known) ? saw : known;
}

std::string saw_in_words(const Json& saw) {
  if (saw.is_null()) return "";
  const int64_t batches = saw["batches"];
  return fmt::format("{}, {} skipped, {} {}, {} and {}, on {}", counted(saw["steps"], "step"),
                     saw["skipped_steps"].get<int64_t>(), batches,
                     batches == 1 ? "batch" : "batches",
                     counted(saw["replicated_parameters"], "replicated parameter"),
                     counted(saw["saves"], "save"), counted(saw["world"], "rank"));
}

}  // namespace rankcheck::properties::script
