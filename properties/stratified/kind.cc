#include <rankcheck/properties/shared/samplers/driver.h>
#include <rankcheck/properties/shared/samplers/recorder.h>
#include <rankcheck/properties/stratified/kind.h>
#include <rankcheck/properties/stratified/properties.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// Each sample's group as a little-endian number: every rank gets a copy, and there may be millions.
Json pack_labels(const stratified::Case& c) {
  const int width = c.groups() <= 1 << 8 ? 1 : c.groups() <= 1 << 16 ? 2 : 4;
  std::vector<uint8_t> bytes;
  for (const int32_t group : c.group_of) {
    for (int i = 0; i < width; ++i) bytes.push_back(group >> 8 * i);
  }
  return {{"names", c.names},
          {"container", c.container},
          {"width", width},
          {"bytes", Json::binary(std::move(bytes))}};
}

class StratifiedKind : public Kind {
 public:
  std::string name() const override { return "stratified"; }
  std::string summary() const override {
    return "S(labels, batch_size, num_replicas, rank, ...): yields batches that each hold every "
           "group";
  }
  std::string driver() const override { return "stratified"; }

  std::vector<ContractKey> contract_keys() const override {
    return {
        {"strategy",
         {"oversample", "undersample", "any"},
         "an epoch draws every sample; draws none twice; promises neither. A subject that takes a "
         "strategy gets both",
         {"oversample", "undersample"},
         {"oversample-covers", "undersample-no-repeats"}},
        {"balance", {"even", "any"}, "whether the groups' totals stay within one of each other"},
        {"labels",
         {"any", "integers"},
         "integers and strings in a list, and integers in an array or tensor; or only lists of "
         "integers from 0"},
        {"order", {"any", "ignite"}, "whose stream of batches it follows, bit for bit"}};
  }

  std::vector<PropertyInfo> properties() const override { return stratified::list_properties(); }

  Json read(const Json& data) const override { return stratified::Case::read(data).write(); }
  std::string outside(const Json& data, const Scope& scope) const override {
    return stratified::outside(data, scope);
  }
  std::vector<Json> small_cases(const Scope& scope) const override {
    return stratified::small_cases(scope);
  }
  Json random_case(Draw& draw, const Scope& scope) const override {
    return stratified::random_case(draw, scope);
  }
  std::vector<Json> shrinks(const Json& data) const override { return stratified::shrinks(data); }
  std::vector<Json> probes(const Scope& scope) const override { return stratified::probes(scope); }

  std::vector<Job> jobs(const Json& data, const Scope& scope) const override {
    const stratified::Case c = stratified::Case::read(data);
    const Json task = {{"size", c.size()},
                       {"options", {{"batch_size", c.batch_size}, {"strategy", c.strategy}}},
                       {"labels", pack_labels(c)}};
    if (!c.obstacle().empty()) return {sampler::refusal_job(c.plan, task, 0)};
    return sampler::plan_jobs(c.plan, task, c.size(), c.share(), scope);
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return stratified::judge(trial); }

  const Recorder* recorder() const override { return &stratified_recorder(); }

  MakeProgramDriver program_driver() const override { return sampler_program; }
  bool takes_labels() const override { return true; }

  std::string describe(const Json& data) const override {
    return stratified::Case::read(data).describe();
  }

  std::vector<Trait> traits(const Json& data, const Scope& scope) const override {
    const stratified::Case c = stratified::Case::read(data);
    const std::string hint =
        "If labels are always a list of integers from 0 up, say so: --contract labels=integers";
    std::vector<Trait> traits;
    if (!c.obstacle().empty()) traits.push_back({"an impossible set-up"});
    if (c.has_strings()) {
      traits.push_back({"strings", hint});
    } else if (c.container != "list") {
      traits.push_back({"an array or tensor", hint});
    } else if (std::ranges::min(c.names) < 0) {
      traits.push_back({"negative labels", hint});
    }
    if (c.batch_size > c.groups() && c.batch_size % c.groups() != 0)
      traits.push_back({"leftover slots"});
    if (c.strategy == "undersample" && scope.takes("strategy")) traits.push_back({"undersampling"});
    return traits;
  }

  void settle(Scope& scope) const override {
    // A C++ subject need not say that it takes what every stratified sampler does.
    const Json given = scope.subject.value("given", Json::object());
    if (!scope.takes("batch_size") && !given.contains("batch_size"))
      scope.subject["takes"].push_back("batch_size");
    if (given.contains("strategy") &&
        scope.contract.term("strategy").source == Contract::Source::kDefault) {
      scope.contract.infer("strategy", given["strategy"]);
    }
  }

  Names remarks(const Trial& trial) const override { return stratified::tabulate_draws(trial); }

  int64_t default_cases(const Scope& scope) const override {
    return scope.fixed.contains("labels")
               ? sampler::affordable_cases(4 * scope.fixed["labels"].size(), scope)
               : 1000;
  }
};

}  // namespace

const Kind& stratified_kind() {
  static const StratifiedKind kind;
  return kind;
}

}  // namespace rankcheck::properties
