#include <rankcheck/properties/test/jobs.h>
#include <rankcheck/reference/array_gather.h>

#include <bit>
#include <cmath>

namespace rankcheck::properties {
namespace {

using namespace harness;

using ChangeTensor = std::function<Array(const TestInput&, const Array&)>;

// A sampled value goes as its position.
Json scalars_of(const TestCase& c, const TestTerms& terms) {
  Json all = Json::object();
  for (const TestInput& input : terms.inputs) {
    if (input.is_tensor()) continue;
    const Json& value = c.inputs.at(input.name);
    all[input.name] = {{"value", input.sort == TestInput::kSampled
                                     ? Json(index_of(input.choices, value.get<std::string>()))
                                 : input.sort == TestInput::kFloats ? Json(value.get<double>())
                                                                    : value}};
  }
  return all;
}

// Its "inputs" are a list, in the order of the declaration.
Json run_of(const Json& named, const TestTerms& terms, int64_t seed) {
  Json inputs = Json::array();
  for (const TestInput& input : terms.inputs) inputs.push_back(named.at(input.name));
  return {{"seed", seed}, {"inputs", std::move(inputs)}};
}

Json run_alone(const TestCase& c, const TestTerms& terms, int64_t seed,
               const ChangeTensor& change = {}) {
  Json named = scalars_of(c, terms);
  for (const TestInput& input : terms.inputs) {
    if (input.is_tensor())
      named[input.name] = with_bytes(change ? change(input, c.tensor(input)) : c.tensor(input));
  }
  return run_of(named, terms, seed);
}

// Equal elements move alike, so that ties stay ties. All lean one way, or else the moves of many
// would cancel, and their sum would round as it did before.
Array nudged(const TestInput& input, const Array& tensor, double epsilon, uint64_t turn) {
  if (!is_floating(input.dtype)) return tensor;
  const double lean = (turn % 2 == 0 ? 1 : -1) * (1.5 + static_cast<double>(turn % 4) / 2);
  std::vector<double> elements = tensor.reals();
  for (double& element : elements) {
    uint64_t hash = std::bit_cast<uint64_t>(element) + turn;
    for (int round = 0; round < 3; ++round) hash = (hash ^ hash >> 31) * 0x9E3779B97F4A7C15;
    const double share = std::ldexp(static_cast<double>(hash >> 11), -51) - 2 + lean;
    element = input.nearest(element * (1 + epsilon * share));
  }
  return Array::of_reals(input.dtype, tensor.shape(), elements);
}

}  // namespace

std::vector<Job> test_jobs(const TestCase& c, const TestTerms& terms) {
  std::vector<Job> jobs(c.world > 1 ? 2 : 1, {.rng_seed = c.seed, .may_drop = true});
  jobs[0].tasks.push_back({{"runs", Json::array({run_alone(c, terms, c.seed)})}});
  // A body that compares nothing with one process need not run on one.
  jobs[0].may_raise = true;
  jobs[0].role = Role::kOneProcess;
  if (c.world == 1) return jobs;
  std::vector<Json> named(c.world, scalars_of(c, terms));
  for (const TestInput& input : terms.inputs) {
    const Arrays parts = input.is_tensor() ? c.ranks_parts(input, c.tensor(input)) : Arrays();
    for (size_t rank = 0; rank < parts.size(); ++rank)
      named[rank][input.name] = with_bytes(parts[rank]);
  }
  for (int64_t rank = 0; rank < c.world; ++rank) {
    jobs[1].tasks.push_back({{"runs", Json::array({run_of(named[rank], terms, c.seed + rank)})}});
    jobs[1].hash_seeds.push_back(1 + rank % 2);
  }
  return jobs;
}

std::vector<Job> jobs_with_controls(const TestCase& c, const TestTerms& terms, double epsilon) {
  std::vector<Job> jobs = test_jobs(c, terms);
  Json& runs = jobs[0].tasks[0]["runs"];
  while (runs.size() < kReseeded) runs.push_back(Json(runs[kFirstRun]));
  while (runs.size() < kNudged)
    runs.push_back(run_alone(c, terms, c.seed + 1000 * std::ssize(runs)));
  while (runs.size() < kMoreRows) {
    runs.push_back(run_alone(c, terms, c.seed, [&](const TestInput& input, const Array& tensor) {
      return nudged(input, tensor, epsilon, runs.size());
    }));
  }
  runs.push_back(run_alone(c, terms, c.seed, [](const TestInput& input, const Array& tensor) {
    return input.sort == TestInput::kRows ? reference::gather({tensor, tensor}) : tensor;
  }));
  jobs[0].patience = kControlRuns;
  for (Job& job : jobs) {
    for (Json& task : job.tasks) task["watches_draws"] = true;
  }
  return jobs;
}

}  // namespace rankcheck::properties
