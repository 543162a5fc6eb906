#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/loss/case.h>

#include <cmath>
#include <numeric>
#include <random>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int64_t kOrdinaryRows = 3;

int64_t whole_batch(const Ints& rows) { return std::reduce(rows.begin(), rows.end()); }

// The engine's output is fixed by the standard; that of the distributions is not.
class Values {
 public:
  Values(int64_t seed, int64_t stream) : engine_(seed * 64 + stream) {}

  Array reals(int64_t rows, int64_t columns, double bound) {
    std::vector<double> values(rows * columns);
    for (double& value : values)
      value = bound * (std::ldexp(static_cast<double>(engine_() >> 11), -52) - 1);
    return Array::of_reals(Dtype::kFloat64, {rows, columns}, values);
  }

  Array whole(const Ints& shape, int64_t limit) {
    Ints values(count_of(shape));
    for (int64_t& value : values) value = static_cast<int64_t>((engine_() >> 11) % limit);
    return Array::of_wholes(Dtype::kInt64, shape, values);
  }

 private:
  std::mt19937_64 engine_;
};

// The model has more inputs than features, so that a large batch of features has full rank.
int64_t model_inputs(const LossCase& c) { return c.width + 2; }

const Names kRoles = {"features", "labels", "binary"};

Json task_of(const LossCase& c, const LossTerms& terms) {
  // Features come out near 1 in size, where few losses saturate.
  const double bound = 2 / std::sqrt(static_cast<double>(model_inputs(c)));
  Json task = {
      {"weight",
       with_bytes(Values(c.seed, 0).reals(c.width, model_inputs(c), bound).to(terms.dtype))},
      {"seed", c.seed},
      {"find_unused", terms.finds_unused}};
  for (const LossTerms::Role role : terms.inputs) task["inputs"].push_back(kRoles[role]);
  return task;
}

}  // namespace

LossCase at_step(LossCase c, int64_t step) {
  if (!c.rows_change) return c;
  for (Ints* counts : {&c.rows, &c.ignored}) {
    if (!counts->empty()) std::ranges::rotate(*counts, counts->begin() + step % c.world());
  }
  for (int64_t& rows : c.rows) rows += rows > 0 ? step : 0;
  return c;
}

LossTerms::LossTerms(const Scope& scope)
    : dtype(dtype_named(scope.contract["dtype"])),
      is_scaled_down(scope.contract["scale"] != "1"),
      min_rows(scope.contract.integer("min-rows").value_or(0)),
      steps(scope.contract.integer("steps").value_or(1)),
      finds_unused(scope.contract["unused-parameters"] == "found"),
      ignored(scope.contract.integer("ignored")) {
  for (const std::string& role : scope.contract.list("inputs"))
    inputs.push_back(static_cast<Role>(index_of(kRoles, role)));
}

LossCase LossCase::read(const Json& data) {
  static const Names names = {"world", "rows", "width", "seed", "steps", "rows_change", "ignored"};
  const Fields fields(data, names);
  const int64_t world = fields.integer("world", 1, kMaxWorld);
  LossCase c{
      fields.integers("rows", 0, kMaxRows),    fields.integer("width", 2, kMaxWidth, 3),
      fields.integer("seed", 0, INT32_MAX, 0), fields.integer("steps", 1, kMaxSteps, 1),
      fields.boolean("rows_change", false),    fields.integers("ignored", 0, kMaxRows, Ints())};
  if (c.world() != world)
    throw UsageError(
        fmt::format("'rows' must have an entry for each of {}", counted(world, "rank")));
  if (whole_batch(c.rows) < 2 || whole_batch(c.rows) > kMaxRows)
    throw UsageError(fmt::format("the whole batch must have 2 to {}", counted(kMaxRows, "row")));
  if (!c.ignored.empty() &&
      (!std::ranges::equal(c.ignored, c.rows, std::less_equal()) || c.ignored == c.rows))
    throw UsageError(
        "'ignored' must have a count for each rank that is within its rows, and must leave a row");
  if (whole_batch(c.ignored) == 0) c.ignored.clear();
  return c;
}

Json LossCase::write() const {
  Json data = {{"world", world()}, {"rows", rows}, {"width", width}};
  if (seed != 0) data["seed"] = seed;
  if (steps > 1) data["steps"] = steps;
  if (rows_change) data["rows_change"] = true;
  if (!ignored.empty()) data["ignored"] = ignored;
  return data;
}

std::string LossCase::describe() const {
  std::string text = fmt::format("{}, rows {}, width {}", counted(world(), "rank"),
                                 excerpt(fmt::to_string(rows), 80), width);
  if (!ignored.empty())
    text += fmt::format(", ignored rows {}", excerpt(fmt::to_string(ignored), 80));
  if (steps > 1)
    text += fmt::format(", {} steps{}", steps, rows_change ? " with changing rows" : "");
  return text;
}

std::optional<LossCase> LossCase::ordinary() const {
  if (world() == 1 || (has_equal_rows() && rows[0] >= kOrdinaryRows && ignored.empty()))
    return std::nullopt;
  return LossCase{Ints(world(), kOrdinaryRows), width, seed};
}

Batch LossCase::batch(int64_t step, const LossTerms& terms) const {
  const LossCase now = at_step(*this, step);
  const int64_t total = whole_batch(now.rows);
  Batch batch;
  for (const LossTerms::Role role : terms.inputs) {
    Values values(seed, 2 + std::ssize(batch) + 8 * step);
    if (role != LossTerms::kLabels) {
      const bool is_binary = role == LossTerms::kBinary;
      batch.push_back((is_binary ? values.whole({total, width}, 2)
                                 : values.reals(total, model_inputs(*this), 1))
                          .to(terms.dtype));
      continue;
    }
    Ints labels = values.whole({total}, width).wholes();
    for (size_t rank = 0, start = 0; rank < now.ignored.size(); start += now.rows[rank++])
      std::fill_n(labels.begin() + static_cast<int64_t>(start), now.ignored[rank],
                  terms.ignored.value_or(0));
    batch.push_back(Array::of_wholes(Dtype::kInt64, {total}, labels));
  }
  return batch;
}

Json LossCase::task_alone(const std::vector<std::vector<Batch>>& runs,
                          const LossTerms& terms) const {
  Json task = task_of(*this, terms);
  task["alone"] = true;
  for (size_t run = 0; run < runs.size(); ++run) {
    for (size_t step = 0; step < runs[run].size(); ++step) {
      for (const Array& input : runs[run][step])
        task["runs"][run][step].push_back(with_bytes(input));
    }
  }
  return task;
}

std::vector<Job> LossCase::jobs(const LossTerms& terms) const {
  std::vector<LossCase> cases = {*this};
  if (const auto plain = ordinary()) cases.push_back(*plain);
  std::vector<std::vector<Batch>> runs(cases.size());
  Job spread{.tasks = std::vector<Json>(world(), task_of(*this, terms)), .rng_seed = seed};
  for (size_t run = 0; run < cases.size(); ++run) {
    for (int64_t step = 0; step < cases[run].steps; ++step) {
      for (const Array& input : runs[run].emplace_back(cases[run].batch(step, terms))) {
        const Arrays parts = input.split(at_step(cases[run], step).rows);
        for (int64_t rank = 0; rank < world(); ++rank)
          spread.tasks[rank]["runs"][run][step].push_back(with_bytes(parts[rank]));
      }
    }
  }
  std::vector<Job> jobs;
  jobs.push_back({.role = Role::kOneProcess,
                  .tasks = std::vector<Json>(1, task_alone(runs, terms)),
                  .rng_seed = seed});
  jobs[0].tasks[0]["nudge"] = with_bytes(Values(seed, 1).reals(width, model_inputs(*this), 2));
  if (world() > 1) jobs.push_back(std::move(spread));
  for (Job& job : jobs) job.patience = 1 + steps / 4;
  return jobs;
}

}  // namespace rankcheck::properties
