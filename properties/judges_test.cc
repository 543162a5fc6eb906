// Every kind's properties, on real observations of sound subjects that are then spoilt at random.
#include <gtest/gtest.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/ranks/local_ranks.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/cases.h>
#include <rankcheck/properties/registry.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int kCases = 40;
constexpr int kSpoilsOfACase = 40;

struct Sound {
  const char* kind;
  const char* subject;  // under properties/
  Declarations contract;
};

const std::vector<Sound> kSound = {
    {"gather", "gather/subjects/sound.py:pad_and_trim"},
    {"gather", "gather/subjects/sound.py:as_list"},
    {"all_gather", "collective/subjects/sound.py:gather_into_tensor"},
    {"all_reduce",
     "collective/subjects/sound.py:AdjointReduce",
     {{"gradient", "adjoint"}, {"modes", "grad"}}},
    {"reduce_scatter", "collective/subjects/sound.py:scatter_by_all_to_all", {{"modes", "grad"}}},
    {"all_to_all", "collective/subjects/sound.py:exchange", {{"modes", "grad"}}},
    {"all_to_all", "collective/subjects/sound.py:local"},
    {"backend", "backend/subjects/sound.py:passes_on", {{"layout", "contiguous"}}},
    {"sampler", "sampler/subjects/sound.py:Strided", {{"order", "python"}}},
    {"sampler", "sampler/subjects/sound.py:Batches"},
    {"loader", "loader/subjects/sound.py:plain"},
    {"stratified", "stratified/subjects/sound.py:RoundRobin"},
    {"loss", "loss/subjects/sound.py:own_rows_summing"},
    {"test", "test/subjects/sound.py:padding_removed"},
};

enum class Spoil { kValue, kLength, kDtype, kType };

// What the subject computed, as opposed to what it was given: tensors, buffers and passes.
void find_results(Json& json, std::vector<Json*>& found, Json* owner = nullptr) {
  if (json.is_object() && (json.contains("bytes") || json.contains("indices"))) {
    found.insert(found.end(), {&json, owner});
    return;
  }
  for (const auto& [key, part] : json.items()) {
    const bool leads_on = json.is_array() || contains({"calls", "slots", "gradient", "outputs",
                                                       "passes", "steps", "runs", "value", "array"},
                                                      key);
    if (leads_on && part.is_structured())
      find_results(part, found, json.is_object() ? &json : owner);
  }
}

// Each returns whether the result is now surely wrong.
bool spoil_pass(Json& pass, Spoil spoil, bool has_order, Draw& draw) {
  Json& indices = pass["indices"];
  if (indices.empty()) return false;
  if (spoil == Spoil::kValue) {
    Json& index = indices[draw.uniform(0, std::ssize(indices) - 1)];
    index = has_order ? index.get<int64_t>() + 1 : draw.pick<int64_t>({-1, INT64_MIN, INT64_MAX});
  } else if (spoil == Spoil::kLength) {
    const bool has_batches = pass.contains("batches");
    for (int64_t gone = has_batches ? pass["batches"].back().get<int64_t>() : 1; gone > 0; --gone)
      indices.erase(indices.size() - 1);
    if (has_batches) pass["batches"].erase(pass["batches"].size() - 1);
  } else if (pass.erase("batches") == 0) {
    pass["batches"] = {indices.size(), 0};
  }
  return spoil <= Spoil::kLength;
}

bool spoil_tensor(Json& tensor, Json& owner, Spoil spoil, Draw& draw) {
  auto& bytes = tensor["bytes"].get_binary();
  if (spoil == Spoil::kValue) {
    if (bytes.empty()) return false;
    // Within eight bytes, this reaches the exponent of any float.
    const auto start = static_cast<size_t>(draw.uniform(0, std::ssize(bytes) - 1) / 8 * 8);
    for (size_t at = start; at < std::min(start + 8, bytes.size()); ++at) bytes[at] ^= 0x40;
    return true;
  }
  if (!tensor.contains("shape")) {  // a backend's buffer
    bytes.resize(bytes.size() / 2);
    return false;
  }
  const bool was_empty = bytes.empty();
  if (spoil == Spoil::kLength) {
    const auto copy = bytes;
    bytes.insert(bytes.end(), copy.begin(), copy.end());
    tensor.erase("stride");
    if (draw.one_in(2)) {
      tensor["shape"].push_back(2);
    } else {
      tensor["shape"][0] = 2 * tensor["shape"][0].get<int64_t>();
    }
    return !was_empty;
  }
  if (spoil == Spoil::kDtype) {
    const Json others = {{"float32", "int32"}, {"int32", "float32"},    {"float64", "int64"},
                         {"int64", "float64"}, {"float16", "bfloat16"}, {"bfloat16", "float16"},
                         {"int8", "uint8"},    {"uint8", "bool"},       {"bool", "complex32"}};
    tensor["dtype"] = others[tensor["dtype"].get<std::string>()];
    return !was_empty;
  }
  if (!owner.contains("form")) return false;
  owner["form"] = draw.one_in(2) ? "a dict" : "list";
  owner["slots"] = Json::array();
  return true;
}

class Judges : public testing::TestWithParam<size_t> {};

TEST_P(Judges, NeverThrowAndNeverPassWhatIsSpoilt) {
  const Sound& sound = kSound[GetParam()];
  const Kind& kind = kind_named(sound.kind);
  const Names worker = {RANKCHECK_TEST_PYTHON, "python/rankcheck/_worker/start.py", "host"};
  static const auto spares = std::make_shared<SpareHosts>();
  LocalRanks ranks({std::string("properties/") + sound.subject,
                    [&] { become(worker); },
                    Json::object(),
                    {{"driver", kind.driver}, {"path", "python"}, {"device", ""}, {"backend", ""}},
                    true},
                   30, spares);
  CaseRunner runner(kind, ranks,
                    {.contract = Contract(kind.contract_keys, sound.contract), .max_world = 4}, 30);
  const Mode mode = kind.brings_backend ? Mode::kReal : Mode::kSim;
  infer_contract(runner, mode);
  Cases cases(runner, 1);
  Draw draw(1);
  std::map<Spoil, int> rejected;
  for (int number = 0; number < kCases; ++number) {
    const CaseResult sound_run = runner.run(cases.next(), mode);
    ASSERT_FALSE(sound_run.failure()) << to_text(sound_run.c.data);
    // A loss is held to its first job, and only a sampler's first job has all its passes.
    const bool is_loss = kind.driver == "loss";
    const bool is_last = sound_run.jobs[0].hash_seeds.empty() || kind.naming == Kind::kTest;
    const size_t job = is_last ? sound_run.jobs.size() - 1 : 0;
    if ((is_loss && job == 0) || to_text(sound_run.c.data).size() > 2000) continue;
    for (int turn = 0; turn < kSpoilsOfACase; ++turn) {
      Observation observation = sound_run.observation;
      auto& records = observation[job].ranks;
      const int64_t rank = draw.uniform(0, std::ssize(records) - 1);
      std::vector<Json*> found;
      find_results(records[rank].result, found);
      if (found.empty()) continue;
      // A loss's last step may be only there to name a fault.
      const int64_t at = 2 * (is_loss ? 0 : draw.uniform(0, std::ssize(found) / 2 - 1));
      const auto spoil = static_cast<Spoil>(draw.uniform(0, 3));
      const bool is_wrong =
          found[at]->contains("indices")
              ? spoil_pass(*found[at], spoil, sound.contract.contains("order"), draw)
              : spoil_tensor(*found[at], *found[at + 1], spoil, draw);
      SCOPED_TRACE(to_text({sound_run.c.data, rank, at, spoil}));
      std::vector<Outcome> outcomes;
      ASSERT_NO_THROW(outcomes =
                          kind.judge({runner.scope(), sound_run.c, sound_run.jobs, observation}));
      if (!is_wrong) continue;
      ASSERT_GT(std::ranges::count(outcomes, Outcome::kBroken, &Outcome::state), 0);
      ++rejected[spoil];
    }
  }
  EXPECT_GT(rejected[Spoil::kValue], kCases);
}

INSTANTIATE_TEST_SUITE_P(Kinds, Judges, testing::Range<size_t>(0, kSound.size()));

TEST(JudgesTest, CoversEveryKind) {
  for (const Kind* kind : kinds()) {
    if (kind->naming == Kind::kScript)
      continue;  // Their events are spoilt in script/history_test.cc.
    EXPECT_TRUE(std::ranges::any_of(kSound, [&](const Sound& each) {
      return each.kind == kind->name;
    })) << kind->name;
  }
}

}  // namespace
}  // namespace rankcheck::properties
