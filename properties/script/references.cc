#include <fmt/format.h>
#include <rankcheck/properties/script/references.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

// Under the first no clipping bites, and under the second all does.
const Json kGains = {0x1p-12, 0x1p8};
constexpr int64_t kMostSteps = 64;
constexpr size_t kFreeze = 0;  // among a rank's interventions

}  // namespace

struct References::Terms {
  const char* purpose;
  bool is_alone = false;
  bool is_first = false;
  bool is_dealt = false;
  Names use = {};  // the batches of earlier runs
  int64_t copies = 1;
  Json gains = kGains;
};

std::string References::name_of_batch(int64_t rank) const {
  return fmt::format("{} of {}", rank, history_of(trial_).c.describe());
}

References::Measurement References::measure(const Terms& terms) const {
  Probe probe{.purpose = source_ == "unknown" ? "where its batches come from" : terms.purpose,
              .steps = kMostSteps,
              .is_alone = terms.is_alone,
              .is_aside = true};
  for (int64_t rank = 0; rank < (terms.is_alone ? 1 : trial_.c.world); ++rank) {
    const Json keep = terms.is_first   ? Json("first")
                      : terms.is_dealt ? Json(name_of_batch(rank))
                                       : Json();
    probe.own.push_back({"freeze",
                         rank,
                         {{"source", source_},
                          {"keep", keep},
                          {"use", keep.is_null() ? Json(terms.use) : Json::array({keep})},
                          {"copies", terms.copies}}});
    probe.own.push_back({"calm", rank});
    probe.own.push_back({"measure",
                         rank,
                         {{"gains", terms.gains},
                          {"rank", rank},
                          {"is_first", terms.is_first},
                          {"tells_own", terms.is_dealt}}});
  }
  const Run* run = run_of(trial_, probe);
  if (run == nullptr) throw Wanted{std::move(probe)};
  const auto& measures = History::of(*run).get<Measures>();
  if (measures.rounds() > 0)
    return {measures,
            run->fired.contains(kFreeze) ? "" : "had no batch that rankcheck could replace"};
  if (const std::string& why = History::of(*run).unfit; !why.empty())
    return {measures, "was given up, since " + why};
  const std::string ending = how_it_broke(*run);
  return {measures,
          ending.empty() ? "gave no gradient to an optimizer that rankcheck could see" : ending};
}

References::Measurement References::first() {
  const Terms terms{.purpose = "the gradient of one process", .is_alone = true, .is_first = true};
  const auto has_loader = [](const Course& each) { return each.has_learnt_from_loader; };
  if (std::ranges::any_of(Courses::in(history_of(trial_)), has_loader)) {
    source_ = "loader";
    return measure(terms);
  }
  source_ = "unknown";
  const Measurement scout = measure(terms);
  source_ = scout.measures.source;
  // Only for a function must it start again.
  return source_.empty() || source_ == "variables" ? scout : measure(terms);
}

References::Measurement References::twin() {
  return measure({.purpose = "the gradient of one batch on all ranks", .use = {"first"}});
}

References::Measurement References::dealt() {
  return measure({.purpose = "the gradient of the ranks", .is_dealt = true});
}

References::Measurement References::joined() {
  Terms terms{.purpose = "the gradient of all batches on one process", .is_alone = true};
  for (int64_t rank = 0; rank < trial_.c.world; ++rank) terms.use.push_back(name_of_batch(rank));
  return measure(terms);
}

References::Measurement References::silent() {
  return measure({.purpose = "whether the loss is a sum, and the gradient has noise",
                  .is_alone = true,
                  .use = {"first"},
                  .copies = trial_.c.world,
                  .gains = Json::array({0})});
}

}  // namespace rankcheck::properties::script
