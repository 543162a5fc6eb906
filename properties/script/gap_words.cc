#include <fmt/format.h>
#include <rankcheck/properties/script/gap_words.h>

#include <cmath>
#include <numbers>

namespace rankcheck::properties::script {
namespace {

using namespace harness;
using Module = ModulesCalled::Module;

constexpr size_t kMostBars = 120;
// A factor tells more than an angle if it leaves less than this share of the error.
constexpr double kMostlyScale = 0.25;

// All that is known of the weights of one module.
struct Row {
  const Module* module;
  const Gap::Weight* worst;
  double error;
  bool is_wrong;

  std::string name() const { return module != nullptr ? module->label : worst->name; }
};

// In the order of the forward pass. A weight of no module that was called comes first.
std::vector<Row> rows_of(const Gap& gap, double scale) {
  std::vector<Row> rows;
  for (const Gap::Weight& weight : gap.weights) {
    const Row own{gap.module_of(weight.name), &weight, gap.error(weight, scale),
                  gap.fit(weight, scale) != Gap::kAgrees};
    const auto row = std::ranges::find(rows, own.name(), &Row::name);
    if (row == rows.end()) {
      rows.push_back(own);
    } else if (std::tie(own.is_wrong, own.error) > std::tie(row->is_wrong, row->error)) {
      *row = own;
    }
  }
  std::ranges::stable_sort(rows, std::less(), &Row::module);
  return rows;
}

Json drawing_of(std::vector<Row> rows) {
  if (rows.size() > kMostBars) {
    std::ranges::stable_sort(rows, std::greater(), &Row::error);
    rows.resize(kMostBars);
    std::ranges::stable_sort(rows, std::less(), &Row::module);
  }
  Json bars = Json::array();
  for (const Row& row : rows) {
    bars.push_back({{"name", row.name()},
                    {"where", row.module != nullptr ? row.module->where : ""},
                    {"share", std::isfinite(row.error) ? row.error : 1},
                    {"is_wrong", row.is_wrong},
                    {"text", row.worst->figures()}});
  }
  return {{"type", "bars"},
          {"bars", bars},
          {"caption",
           "How far each module's gradient is from that of one process, as a share of its length, "
           "in the order of the forward pass. An error spreads from a module to those above it."}};
}

double world_of(const Gap& gap) { return static_cast<double>(gap.ranks().ranks.size()); }

Deviation deviation_in(const Gap& gap, double scale) {
  const Deviation whole = deviation_of(gap.whole, gap.allowed(), world_of(gap), scale);
  const bool is_even = gap.fit(gap.whole.factor()) != Gap::kDiffers;
  return whole == Deviation::kNotFinite || whole == Deviation::kNone || is_even
             ? whole
             : Deviation::kDirection;
}

std::string times(double factor) {
  const double parts = std::round(1 / factor);
  if (parts >= 2 && std::abs(factor * parts - 1) < 0.02)
    return parts == 2 ? "half of" : fmt::format("1/{} of", parts);
  return std::abs(factor - 2) < 0.04 ? "twice" : fmt::format("{:.3g} times", factor);
}

// The last of those that are wrong is the first that the backward pass reaches.
std::optional<Row> first_wrong(const Gap& gap, double scale) {
  const std::vector<Row> rows = rows_of(gap, scale);
  const auto found = std::ranges::find(rows.rbegin(), rows.rend(), true, &Row::is_wrong);
  return found == rows.rend() ? std::nullopt : std::optional(*found);
}

const char* advice_for(Deviation deviation, bool is_partly_right) {
  switch (deviation) {
    case Deviation::kNotFinite:
      return "Look for a division by a count that is zero on some rank.";
    case Deviation::kNone:
      return "Look for a gather that detaches its result, as torch.distributed.all_gather does.";
    case Deviation::kOneOverWorld:
      return "DDP and FSDP average the ranks' gradients already, so do not divide by the world "
             "size "
             "again.\nIf the loss is divided by a count over all ranks, multiply it by the world "
             "size.";
    case Deviation::kWorld:
      return "The ranks' gradients are added up and never divided by the world size, or the loss "
             "is "
             "multiplied by it\nthough each rank's is a mean already.";
    case Deviation::kUnscaled:
      return "The script needs no such allowance: leave out the contract's scale.";
    case Deviation::kSlightly:
      return "Look for an epsilon that each rank adds, or a value that is rounded on its way "
             "between ranks.";
    case Deviation::kConstant:
      return "Look at what the loss or the gradient is divided by: the ranks of all nodes and of "
             "the "
             "right group,\nand the micro-batches that this world size really takes.";
    case Deviation::kDirection:
      break;
  }
  return is_partly_right
             ? "The modules after it are right. Look between them for a collective whose backward "
               "lacks its reduction or\nmakes it twice, and for a gather that detaches. Also look "
               "for weights that need another group or divisor."
             : "No learning rate makes up for that. Look for a gather that detaches or whose "
               "backward does not add up\nover the ranks, and for gradients that are reduced in "
               "the wrong group or only in some micro-batches.";
}

Outcome failure(const GapWords& words, const std::string& headline, const std::string& advice,
                const char* tag) {
  const Gap& gap = words.gap;
  std::set<std::string> all;
  std::set<std::string> wrong;
  for (const Gap::Weight& each : gap.weights) {
    all.insert(each.name);
    if (gap.fit(each, words.scale) != Gap::kAgrees) wrong.insert(each.name);
  }
  return Outcome::broken(
      fmt::format("{}\n{}, at the step at {}\nover all weights: {}; it is wrong for {} of {}\n{}",
                  headline,
                  words.is_twin ? "with the one process's batch on every rank"
                                : "against one process with all the ranks' batches",
                  gap.on_rank_zero().where, gap.whole.figures(), wrong.size(),
                  counted(std::ssize(all), "weight"), advice),
      tag, drawing_of(rows_of(gap, words.scale)));
}

}  // namespace

std::string GapWords::difference() const {
  const auto row = first_wrong(gap, scale);
  switch (deviation_in(gap, scale)) {
    case Deviation::kNotFinite:
      return "the gradient is not finite, and on one process it is";
    case Deviation::kNone:
      return "the gradient is 0, and on one process it is not";
    case Deviation::kUnscaled:
      if (scale != 1) return "the gradient is that of one process, and scale=" + contract["scale"];
      [[fallthrough]];
    case Deviation::kSlightly:
      return "the gradient is close to one process's, but further off than rounding explains";
    case Deviation::kDirection:
      break;
    default:
      return fmt::format("the gradient is {} one process's", times(gap.whole.factor()));
  }
  const Gap::Weight& own = *row.value_or(rows_of(gap, scale).back()).worst;
  if (length_of(own.got) == 0) return "some weights get no gradient, and on one process they do";
  if (length_of(own.alone) == 0)
    return "some weights get a gradient, and on one process they do not";
  if (gap.fit(own, own.factor()) == Gap::kAgrees)
    return fmt::format("the gradient of some weights is {} one process's", times(own.factor()));
  if (own.distance(own.factor()) < kMostlyScale * own.distance(scale))
    return fmt::format("the gradient is about {} one process's", times(own.factor()));
  const double degrees = std::acos(std::clamp(own.cosine(), -1.0, 1.0)) * 180 / std::numbers::pi;
  return fmt::format("the gradient is at an angle of {:.{}f} degrees to one process's", degrees,
                     degrees < 10 ? 1 : 0);
}

std::string GapWords::first_place() const {
  const auto row = first_wrong(gap, scale);
  if (!row) return "";
  return fmt::format("; it first differs at {}{}", row->name(),
                     row->module != nullptr ? ", " + row->module->where : "");
}

Outcome GapWords::wrong() const {
  const Deviation deviation = deviation_in(gap, scale);
  std::string advice = advice_for(deviation, !rows_of(gap, scale).back().is_wrong);
  if (deviation == Deviation::kOneOverWorld || deviation == Deviation::kWorld)
    advice += "\n" + contract.hint("that is meant", "scale",
                                   deviation == Deviation::kWorld ? "world" : "1/world");
  return failure(*this, difference() + first_place(), advice, "gradient");
}

Outcome GapWords::wrongly_clipped() const {
  const bool clips = does_clip(gap.ranks()) || does_clip(gap.alone());
  return failure(
      *this,
      fmt::format("{} {}{}", clips ? "once it is clipped," : "in the second step,", difference(),
                  first_place()),
      clips ? "It is right until clipping bites. Clip after the ranks have reduced it, and by the "
              "norm of the whole\ngradient: add up the shards' squares over the ranks, and count "
              "each replicated weight once."
            : "It is right in the first step. Look for state that each rank keeps for itself, and "
              "for a reduction that\nis left out or repeated in later steps.",
      "later");
}

Outcome GapWords::unreduced() const {
  return failure(
      *this, difference() + first_place(),
      "It is right if all ranks have the same batch. So parts of it come from only some of the "
      "ranks,\nas when each updates its shard from its own gradient. Reduce it first.",
      "gradient");
}

Outcome GapWords::unequally_weighted() const {
  return failure(
      *this,
      "the loss is a mean of the ranks' means, so a token or sample counts for more on a "
      "rank that has few",
      "Add up the count over all ranks, and take the rank's sum, times the world size, "
      "divided by that.",
      "unequal");
}

}  // namespace rankcheck::properties::script
