#include <fmt/format.h>
#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/properties/loss/case.h>

#include <cmath>
#include <numeric>
#include <random>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int64_t kMaxRows = 1 << 14;
constexpr int64_t kMaxWidth = 256;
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

// What feeds each of the loss's inputs, for the whole batch.
Arrays batch_of(const LossCase& c, int64_t rows, const Contract& contract) {
  const Dtype dtype = dtype_named(contract["dtype"]);
  Arrays batch;
  for (const std::string& role : contract.list("inputs")) {
    Values values(c.seed, 2 + std::ssize(batch));
    batch.push_back(role == "features" ? values.reals(rows, model_inputs(c), 1).to(dtype)
                    : role == "labels" ? values.whole({rows}, c.width)
                                       : values.whole({rows, c.width}, 2).to(dtype));
  }
  return batch;
}

}  // namespace

LossCase LossCase::read(const Json& data) {
  static const Names names = {"world", "rows", "width", "seed"};
  const Fields fields(data, names);
  const int64_t world = fields.integer("world", 1, kMaxWorld);
  LossCase c{fields.integers("rows", 0, kMaxRows), fields.integer("width", 2, kMaxWidth, 3),
             fields.integer("seed", 0, INT32_MAX, 0)};
  if (c.world() != world)
    throw UsageError(
        fmt::format("'rows' must have an entry for each of {}", counted(world, "rank")));
  if (whole_batch(c.rows) < 2 || whole_batch(c.rows) > kMaxRows)
    throw UsageError(fmt::format("the whole batch must have 2 to {}", counted(kMaxRows, "row")));
  return c;
}

Json LossCase::write() const {
  Json data = {{"world", world()}, {"rows", rows}, {"width", width}};
  if (seed != 0) data["seed"] = seed;
  return data;
}

std::vector<Ints> LossCase::steps() const {
  if (world() == 1 || (has_equal_rows() && rows[0] >= kOrdinaryRows)) return {rows};
  return {rows, Ints(world(), kOrdinaryRows)};
}

std::vector<Job> LossCase::jobs(const Contract& contract) const {
  // Features come out near 1 in size, where few losses saturate.
  const double bound = 2 / std::sqrt(static_cast<double>(model_inputs(*this)));
  const Array weight = Values(seed, 0).reals(width, model_inputs(*this), bound);
  const Json task = {{"weight", with_bytes(weight.to(dtype_named(contract["dtype"])))},
                     {"inputs", contract.list("inputs")},
                     {"seed", seed},
                     {"steps", Json::array()}};
  Job alone{.tasks = {task}, .rng_seed = seed};
  Job spread{.tasks = std::vector<Json>(world(), task), .rng_seed = seed};
  alone.tasks[0]["nudge"] = with_bytes(Values(seed, 1).reals(width, model_inputs(*this), 2));
  for (const Ints& step : steps()) {
    for (Job* job : {&alone, &spread}) {
      for (Json& each : job->tasks) each["steps"].push_back(Json::array());
    }
    for (const Array& input : batch_of(*this, whole_batch(step), contract)) {
      alone.tasks[0]["steps"].back().push_back(with_bytes(input));
      const Arrays parts = input.split(step);
      for (int64_t rank = 0; rank < world(); ++rank)
        spread.tasks[rank]["steps"].back().push_back(with_bytes(parts[rank]));
    }
  }
  std::vector<Job> jobs;
  jobs.push_back(std::move(alone));
  if (world() > 1) jobs.push_back(std::move(spread));
  return jobs;
}

}  // namespace rankcheck::properties
