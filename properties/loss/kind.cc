#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/loss/case.h>
#include <rankcheck/properties/loss/kind.h>
#include <rankcheck/properties/loss/properties.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr size_t kMaxInputs = 6;

class LossKind : public Kind {
 public:
  std::string name() const override { return "loss"; }
  std::string summary() const override {
    return "f(features[, features][, targets]): a scalar loss that may gather or reduce inside";
  }
  std::string driver() const override { return "loss"; }

  std::vector<ContractKey> contract_keys() const override {
    return {
        {"rows", {"any", "nonempty", "equal"}, "the row counts it takes; equal ones are not zero"},
        {"scale", {"1", "1/world"}, "the share of the one-process gradient that it gives"},
        {.name = "inputs",
         .values = {"features", "labels", "binary"},
         .meaning = "its inputs in order, with commas between: the model's output; class indices "
                    "below its width; zeros and ones in its shape. Inferred from the names",
         .form = ContractKey::kList},
        {"dtype",
         {"float64", "float32"},
         "the model's dtype; float32 is inferred only if float64 fails on one process",
         {"float64", "float32"},
         {"completes"}},
        {"min-rows", {"0", "2", "3"}, "the rows that each rank needs, as for batch statistics"}};
  }

  std::vector<PropertyInfo> properties() const override { return loss_properties(); }

  // A Python driver gives the "inputs" that the names suggest, and for each number of inputs that
  // the subject cannot take, the reason, in "misfits".
  void settle(Scope& scope) const override {
    if (scope.contract.term("inputs").source == Contract::Source::kDefault &&
        scope.subject.contains("inputs")) {
      scope.contract.infer("inputs",
                           fmt::to_string(fmt::join(scope.subject["inputs"].get<Names>(), ",")));
    }
    const Names inputs = scope.contract.list("inputs");
    if (!contains(inputs, "features") || inputs.size() > kMaxInputs) {
      throw UsageError(fmt::format("inputs={} must list features, and at most {} inputs in all",
                                   scope.contract["inputs"], kMaxInputs));
    }
    const std::string misfit =
        scope.subject.value("misfits", Json::object()).value(std::to_string(inputs.size()), "");
    if (!misfit.empty())
      throw UsageError(fmt::format("with inputs={}, {}", scope.contract["inputs"], misfit));
  }

  Json read(const Json& data) const override { return LossCase::read(data).write(); }

  std::string outside(const Json& data, const Scope& scope) const override {
    const LossCase c = LossCase::read(data);
    const std::string& domain = scope.contract["rows"];
    if (domain != "any" && c.has_empty_rank()) return "a rank is empty, and rows=" + domain;
    if (domain == "equal" && !c.has_equal_rows()) return "its rows differ, and rows=equal";
    if (std::ranges::min(c.rows) < scope.contract.integer("min-rows"))
      return "a rank has fewer rows than min-rows=" + scope.contract["min-rows"];
    return "";
  }

  std::vector<Json> small_cases(const Scope& /*scope*/) const override {
    std::vector<Ints> all = {{2},       {1, 1},    {2, 2},    {3, 3},    {1, 2},
                             {2, 1},    {2, 3},    {1, 3},    {0, 2},    {2, 0},
                             {1, 1, 1}, {2, 2, 2}, {1, 1, 2}, {1, 2, 1}, {2, 1, 1},
                             {0, 1, 1}, {1, 0, 1}, {1, 1, 0}, {0, 0, 2}, {1, 2, 3}};
    for (int64_t world = 4; world <= 8; ++world) all.emplace_back(world, 2);
    // No larger, since a loss over triplets takes the cube of the batch.
    all.insert(all.end(), {{65, 65}, {1, 129}});
    std::vector<Json> cases;
    for (const Ints& rows : all) cases.push_back(LossCase{rows}.write());
    return cases;
  }

  std::vector<Json> probes(const Scope& /*scope*/) const override {
    return {LossCase{{6}}.write()};
  }

  Json random_case(Draw& draw, const Scope& scope) const override {
    // A lone rank has nothing to be compared with.
    const int64_t drawn = std::clamp<int64_t>(2, draw.world(scope.max_world), scope.max_world);
    const int64_t world = scope.pinned(
        "world", scope.fixed.contains("rows") ? std::ssize(scope.fixed["rows"]) : drawn);
    const std::string& domain = scope.contract["rows"];
    const int64_t fewest = std::max<int64_t>(domain == "any" && draw.one_in(3) ? 0 : 1,
                                             scope.contract.integer("min-rows"));
    const int64_t most = world > 16 ? 3 : draw.one_in(12) ? 130 / world : 6;
    const bool equal = domain == "equal" || draw.one_in(4);
    LossCase c{
        {}, draw.one_in(12) ? draw.edgy(7, 33, world) : draw.uniform(2, 6), draw.uniform(0, 9999)};
    for (int64_t rank = 0; rank < world; ++rank)
      c.rows.push_back(equal && rank > 0 ? c.rows[0] : draw.edgy(fewest, most, world));
    return c.write();
  }

  std::vector<Json> shrinks(const Json& data) const override {
    const LossCase c = LossCase::read(data);
    std::vector<Json> all;
    const auto add = [&](Ints rows) {
      all.push_back(LossCase{std::move(rows), c.width, c.seed}.write());
    };
    const int64_t most = std::ranges::max(c.rows);
    const int64_t changed = std::min<int64_t>(c.world(), 16);
    for (const int64_t world : towards(c.world(), 1)) {
      add({c.rows.begin(), c.rows.begin() + world});
      add(Ints(world, 2));
    }
    for (int64_t rank = 0; rank < changed; ++rank) {
      Ints rows = c.rows;
      rows.erase(rows.begin() + rank);
      add(rows);
    }
    for (const int64_t rows : towards(most, 1)) add(Ints(c.world(), rows));
    if (!c.has_equal_rows()) add(Ints(c.world(), most));
    // An empty rank counts as odder than one with rows.
    for (int64_t rank = 0; rank < changed && !c.has_equal_rows(); ++rank) {
      for (const int64_t count : c.rows[rank] == 0 ? Ints{1} : towards(c.rows[rank], 1)) {
        Ints rows = c.rows;
        rows[rank] = count;
        add(rows);
      }
    }
    if (Ints rows = c.rows; !std::ranges::is_sorted(rows)) {
      std::ranges::sort(rows);
      add(rows);
    }
    if (c.width > 3) {
      for (const int64_t width : towards(c.width, 3))
        all.push_back(LossCase{c.rows, width, c.seed}.write());
    }
    if (c.seed != 0) all.push_back(LossCase{c.rows, c.width}.write());
    return all;
  }

  std::vector<Job> jobs(const Json& data, const Scope& scope) const override {
    return LossCase::read(data).jobs(scope.contract);
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_loss(trial); }

  std::string describe(const Json& data) const override {
    const LossCase c = LossCase::read(data);
    return fmt::format("{}, rows {}, width {}", counted(c.world(), "rank"),
                       excerpt(fmt::to_string(c.rows), 80), c.width);
  }

  std::vector<Trait> traits(const Json& data, const Scope& /*scope*/) const override {
    const LossCase c = LossCase::read(data);
    if (c.has_empty_rank()) {
      return {{"an empty rank", "If no rank is ever empty, say so: --contract rows=nonempty"},
              {"unequal rows"}};
    }
    if (c.has_equal_rows()) return {};
    return {
        {"unequal rows", "If all ranks always have as many rows, say so: --contract rows=equal"}};
  }
};

}  // namespace

const Kind& loss_kind() {
  static const LossKind kind;
  return kind;
}

}  // namespace rankcheck::properties
