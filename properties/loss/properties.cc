#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/properties/loss/case.h>
#include <rankcheck/properties/loss/comparison.h>
#include <rankcheck/properties/loss/parts.h>
#include <rankcheck/properties/shared/skips.h>

#include <cmath>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr size_t kMaxShown = 64;

struct Facts {
  const Contract& contract;
  const LossCase& c;
  double world;
  double scale;                   // of the one-process gradient, as the contract has it
  std::vector<Comparison> steps;  // the case's own, and then perhaps an ordinary batch
};

// A way for a gradient to be wrong, and what usually mends it. Sorts that shade into one another
// from case to case share a tag.
struct Sort {
  const char* tag;
  const char* headline;
  const char* advice;
};

constexpr Sort kOneOverWorld = {
    "1/W", "the gradient is off by 1/W",
    "DDP averages the ranks' gradients. If every rank computes the loss over all gathered rows,\n"
    "use a gather whose backward sums over the ranks or multiplies by the world size\n"
    "(gradient=\"sum\" or \"scaled\"). If each computes its own share, multiply that by the world "
    "size."};
constexpr Sort kWorld = {
    "W", "the gradient is off by W",
    "The world size is made up for twice. If the gather's backward sums over the ranks or scales,\n"
    "do not multiply the loss by the world size too; and divide by the rows of the whole batch."};
constexpr Sort kUnscaled = {"1", "the gradient is that of one process, and scale=1/world",
                            "The loss needs no such allowance: leave out scale=1/world."};
constexpr Sort kConstant = {
    "other", "the gradient is off by a constant that is neither 1/W nor W",
    "Look at what the loss is divided by: the rows of the whole batch, and not of one rank. Also\n"
    "look for rows that are gathered twice."};
constexpr Sort kDirection = {
    "other", "the gradient points in another direction",
    "No learning rate makes up for that. If a rank's loss covers only its own rows but uses the\n"
    "others', their gradient must go back to them: use a gather whose backward sums over the "
    "ranks\n(gradient=\"sum\"). Also look for labels that lack the rank's offset, and for "
    "statistics of one rank."};
// One fault may be gross on some values, and slight on others.
constexpr Sort kSlightly = {kDirection.tag,
                            "the gradient is close, but further off than rounding explains",
                            "Look for an epsilon that each rank adds, or a value that is rounded "
                            "on its way between ranks."};
constexpr Sort kUnequalRows = {
    "unequal rows", "the gradient is right only for equal rows",
    "DDP gives every rank the same weight, so a mean over a rank's own rows favours the ranks "
    "with\n"
    "few. Take the sum over its rows, times the world size, divided by the rows of all ranks.\n"
    "Also look for an offset computed as rank * rows, and for padding that is left in."};
constexpr Sort kUnequalTokens = {
    "unequal tokens", "the gradient is right only while no row is ignored",
    "The count that it divides by must be of the rows that are not ignored, over all ranks."};
// A loss that makes no collective has one fault, however that shows from case to case.
constexpr Sort kOwnCount = {"alone",
                            "each rank's loss is made from its own rows alone, and the ranks' mean "
                            "is not the loss of the whole batch",
                            "If it is a mean over rows or tokens, the count must be over all "
                            "ranks: all_reduce the count, and\n"
                            "take the rank's sum, times the world size, divided by that. The same "
                            "goes for any other statistic."};
constexpr Sort kOwnSum = {"alone", kOneOverWorld.headline,
                          "DDP averages the ranks' gradients, so multiply a sum over a rank's own "
                          "rows by the world size."};
// A later step may also have the unequal rows that a fault needs, where the first had others.
constexpr Sort kState = {kUnequalRows.tag,
                         "the gradient is right in the first step, and wrong in a later one",
                         "It keeps state, such as a running mean or a queue, that each rank makes "
                         "from its own rows. Make it\n"
                         "from the rows of all ranks, in one order. Also look for a count that is "
                         "cached in the first step."};
constexpr Sort kOwnParameter = {
    "parameter", "the model's gradient is right, but not that of the loss's own parameters",
    "They do not pass through the gather, so a loss over all rows already gives them their whole\n"
    "gradient. Make up for the world size in the gather's backward (gradient=\"scaled\" or "
    "\"sum\"),\nand not on the loss."};
constexpr Sort kNone = {"none", "no gradient reaches the model",
                        "torch.distributed.all_gather detaches its result. Use a gather with a "
                        "gradient."};
constexpr Sort kNotFinite = {"not finite", "the gradient is not finite, and on one process it is",
                             "Look for a division by a count that is zero on some rank."};

bool matches(const Comparison& step, const Facts& facts) {
  return step.distance(facts.scale) <= step.allowed * facts.scale;
}

bool is_sharp(const Comparison& step) { return step.allowed < kMaxBlur * step.length(); }

// How a step that does not match is wrong.
const Sort& sort_of(const Comparison& step, const Facts& facts) {
  const Gradients& model = step.parameters[0];
  if (!std::isfinite(step.distance(1))) return kNotFinite;
  if (model.distance(facts.scale) <= step.allowed * facts.scale) return kOwnParameter;
  // In the order of Deviation.
  static constexpr std::array sorts = {&kNotFinite, &kNone,     &kOneOverWorld, &kWorld,
                                       &kUnscaled,  &kSlightly, &kConstant,     &kDirection};
  return *sorts.at(
      static_cast<size_t>(deviation_of(model, step.allowed, facts.world, facts.scale)));
}

Json first_values(std::vector<double> values, double factor) {
  values.resize(std::min(values.size(), kMaxShown));
  for (double& value : values) value *= factor;
  return with_data(Array::of_reals(Dtype::kFloat64, {std::ssize(values)}, values));
}

// `aside` says which batch the figures are of, if not the case's own.
Outcome explain(const Sort& sort, const Comparison& step, const Facts& facts,
                const std::string& aside = "") {
  const Gradients* shown = step.parameters.data();
  std::string text = fmt::format("{}\nagainst one process, at W = {}{}: {}", sort.headline,
                                 facts.world, aside, shown->figures());
  if (&sort == &kSlightly)
    text += fmt::format(", off by {:.1e} of its length",
                        step.distance(facts.scale) / step.length() / facts.scale);
  for (size_t index = 1; index < std::min<size_t>(step.parameters.size(), 9); ++index) {
    const Gradients& own = step.parameters[index];
    text += fmt::format("\n  its parameter {}: {}", own.name, own.figures());
    if (&sort == &kOwnParameter && own.distance(facts.scale) > shown->distance(facts.scale))
      shown = &own;
  }
  if (!step.ranks_precision.empty())
    text += fmt::format("\nThe ranks use {}, and one process does not.", step.ranks_precision);
  text += fmt::format("\n{}", sort.advice);
  if ((&sort == &kOneOverWorld || &sort == &kOwnSum) &&
      step.distance(1 / facts.world) <= step.allowed)
    text += "\n" + facts.contract.hint("the learning rate makes up for it", "scale", "1/world");
  Json evidence = {{"type", "values"},
                   {"got", first_values(shown->got, 1)},
                   {"due", first_values(shown->alone, facts.scale)},
                   {"start", 0}};
  return Outcome::broken(std::move(text), sort.tag, std::move(evidence));
}

// An ordinary batch names the fault where it can, so that one fault has one name in every case.
Outcome diagnose(const Comparison& own, const Facts& facts) {
  const std::optional<LossCase> plain = facts.c.ordinary();
  const Comparison& ordinary = plain ? facts.steps.back() : own;
  const Sort& sort = sort_of(own, facts);
  if (!own.communicates && !ordinary.communicates && &sort != &kUnscaled) {
    const bool is_sum = &sort == &kOneOverWorld && ordinary.state == Comparison::kComparable &&
                        &sort_of(ordinary, facts) == &sort;
    return explain(is_sum ? kOwnSum : kOwnCount, own, facts);
  }
  if (ordinary.state != Comparison::kComparable || &sort == &kNotFinite)
    return explain(sort, own, facts);
  if (matches(ordinary, facts)) {
    if (!facts.c.ignored.empty() && is_sharp(ordinary)) return explain(kUnequalTokens, own, facts);
    return explain(facts.c.has_equal_rows() || !is_sharp(ordinary) ? sort : kUnequalRows, own,
                   facts);
  }
  const Sort& usual = sort_of(ordinary, facts);
  if (&usual == &sort) return explain(sort, own, facts);
  return explain(usual, ordinary, facts,
                 fmt::format(" with {} rows a rank", plain.value_or(facts.c).rows[0]));
}

Outcome unjudged(const Comparison& step, const Facts& facts) {
  if (step.state == Comparison::kOtherParameters) {
    return {Outcome::kUnknown,
            "the loss has other parameters on several ranks than on one process, so their "
            "gradients cannot be compared"};
  }
  if (step.state == Comparison::kNotFinite) {
    return {Outcome::kUnknown,
            fmt::format("the loss or its gradient is not finite on one process\nThere is nothing "
                        "to compare with for rows {}, width {}, seed {}. Features have either "
                        "sign,\nand a class may have one row or none.",
                        excerpt(fmt::to_string(facts.c.rows), 80), facts.c.width, facts.c.seed)};
  }
  return {Outcome::kUnknown,
          "the loss is random on one process: the same batch gives different gradients\n"
          "Turn off its dropout or sampling for the check. If it keeps state instead, hold that "
          "in a class,\nwhich is made anew for each run."};
}

// The first step has matched.
Outcome later_steps(const Facts& facts) {
  for (int64_t index = 1; index < facts.c.steps; ++index) {
    const Comparison& step = facts.steps[index];
    if (step.state == Comparison::kComparable && matches(step, facts)) continue;
    if (step.state != Comparison::kComparable || step.draws) {
      return {Outcome::kUnknown,
              "after its first step, the loss is random or not finite on one process, so its later "
              "steps cannot be compared\n" +
                  facts.contract.hint("the first step is enough", "steps", "1")};
    }
    // State is not to blame if an ordinary first step is wrong too, or if this one's first had no
    // gradient to get wrong.
    const Comparison& ordinary = facts.c.ordinary() ? facts.steps.back() : facts.steps.front();
    if (ordinary.state == Comparison::kComparable &&
        (!matches(ordinary, facts) || !is_sharp(ordinary)))
      return diagnose(step, facts);
    Outcome outcome = explain(kState, step, facts, fmt::format(" in step {}", index + 1));
    // Without a collective, a later batch may show what the first hid by chance.
    if (!step.communicates) outcome.tag = kOwnCount.tag;
    return outcome;
  }
  return Outcome::holds();
}

Outcome matches_one_process(const Facts& facts) {
  const Comparison& step = facts.steps.front();
  if (step.state != Comparison::kComparable) return unjudged(step, facts);
  if (facts.c.ordinary() && facts.steps.back().state == Comparison::kRandom)
    return unjudged(facts.steps.back(), facts);
  if (facts.c.world() == 1) return Outcome::inapplicable(kOnlyOneRank);
  if (!matches(step, facts)) {
    // Chance that is too rare to show on one process may have struck a rank. It gives no exact
    // ratio.
    const Sort& sort = sort_of(step, facts);
    if (step.draws && &sort != &kOneOverWorld && &sort != &kWorld) {
      return {Outcome::kUnknown,
              "the gradient differs from that of one process, but the loss draws random numbers\n"
              "Turn off its dropout or sampling for the check."};
    }
    return diagnose(step, facts);
  }
  if (Outcome later = later_steps(facts); later.state != Outcome::kHolds) return later;
  const bool is_exact = step.distance(facts.scale) <= step.allowed_in_float64 * facts.scale &&
                        step.allowed_in_float64 < kMaxBlur * step.length();
  if (is_exact) return Outcome::holds();
  if (!is_sharp(step))
    return Outcome::skipped("on one process the gradient is always zero, or lost in rounding");
  return {
      Outcome::kWarns,
      fmt::format("The loss works in {}, so it was compared at that precision.", step.precision)};
}

constexpr std::array<Property<Facts>, 1> kProperties = {{
    {"matches-one-process",
     "Under DDP, the parameters' gradient is the one that the same loss gives on one process with "
     "the whole batch, step after step.",
     matches_one_process},
}};

}  // namespace

std::vector<PropertyInfo> loss_properties() { return list_properties(kProperties); }

std::vector<Outcome> judge_loss(const Trial& trial) {
  const auto& c = trial.c.as<LossCase>();
  const auto world = static_cast<double>(c.world());
  return check_properties(kProperties,
                          Facts{trial.scope.contract, c, world,
                                trial.scope.as<LossTerms>().is_scaled_down ? 1 / world : 1,
                                compare_steps(trial.observation)});
}

}  // namespace rankcheck::properties
