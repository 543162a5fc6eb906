#include <fmt/format.h>
#include <rankcheck/properties/shared/samplers/fields.h>

namespace rankcheck::properties::sampler {

using harness::Field;
using harness::Level;

Field as_argument(Field field, const Scope& scope, const Json& otherwise) {
  const Json given = scope.described("given");
  const bool is_given = given.contains(field.name);
  if (!is_given && scope.takes(field.name)) return field;
  const Json& kept = is_given ? given[field.name] : otherwise;
  const std::string why =
      is_given ? fmt::format("--arg has set {} to {}", field.name, harness::to_text(kept))
      : field.name == "epoch" ? "the subject has no set_epoch"
                              : "the subject takes no " + field.name;
  const int64_t value = field.value_named(kept).value_or(0);
  field.bounds = {value, value, why};
  for (int64_t level = 0; level < std::ssize(field.levels); ++level)
    field.levels[level] = field.levels[level].only_if(level == value, why);
  return field;
}

Field ranks_field(const LoopTerms& terms, int64_t most) {
  Field field = harness::world_field(terms.is_alone ? 1 : most);
  if (terms.is_alone) field.bounds = {1, 1, "ranks=one leaves that out"};
  return field;
}

// Sound code may multiply the seed and hand it to NumPy, which takes 32 bits and no sign.
Field seed_field(const Scope& scope, bool has_order) {
  Field field{.name = "seed",
              .meaning = "the subject's own",
              .range = {.values = {0, 1}, .common = 1000, .high = 1000}};
  if (has_order)
    field.range.large = {-1, -3, INT32_MAX, UINT32_MAX, int64_t{1} << 32, int64_t{1} << 40};
  return as_argument(std::move(field), scope, 0);
}

Field epoch_field(const Scope& scope) {
  return as_argument({.name = "epoch",
                      .meaning = "the first that is run",
                      .range = {.values = {0, 1}, .common = 300, .high = 300}},
                     scope, 0);
}

Field run_field() {
  return {.name = "run",
          .meaning = fmt::format("whether one instance runs a few epochs, or {}", kLongRun),
          .levels = harness::levels_named({"short", "long"}),
          .odds = 10,
          .has_traits = false};
}

Field step_field(const Scope& scope, bool is_first) {
  Field field{.name = is_first ? "step" : "next_step",
              .meaning = is_first ? "what a training loop does beside whole epochs"
                                  : "and what it does after that",
              .levels = harness::levels_named(step_names()),
              .odds = is_first ? 2 : 4};
  const Names never = scope.contract.list("never");
  for (size_t index = 1; index < field.levels.size(); ++index) {
    const auto step = static_cast<Step>(index);
    Level& level = field.levels[index];
    level = level.only_if(!harness::contains(never, level.name), "the contract says never")
                .moot_if(!is_first && step == Step::kBeforeSetEpoch)
                .moot_if(!is_first && step >= Step::kLatePeek)
                .warns(step >= Step::kLatePeek, in_words(step));
    level.key = "never";
    level.hint = hint_at_never(scope.contract, "your training loop never does that", level.name);
  }
  return field;
}

}  // namespace rankcheck::properties::sampler
