#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/properties/shared/samplers/driver.h>
#include <rankcheck/tools/command/exec_subject.h>

namespace rankcheck::tools {
namespace {

using namespace harness;
using Ask = ExecSubject::Ask;

Json sampler_fields(const SamplerSetup& setup, const Names& takes, bool stratified) {
  Json fields = {{"world", setup.world}, {"rank", setup.rank}, {"size", setup.size}};
  if (stratified) fields.update({{"labels", setup.labels}, {"batch_size", setup.batch_size}});
  const Json options = {{"shuffle", setup.shuffle},       {"seed", setup.seed},
                        {"epoch", setup.epoch},           {"drop_last", setup.drop_last},
                        {"batch_size", setup.batch_size}, {"strategy", setup.strategy}};
  for (const std::string& name : takes) {
    if (options.contains(name)) fields[name] = options[name];
  }
  if (setup.state) fields["state"] = *setup.state;
  if (setup.stop_after) fields["stop_after"] = *setup.stop_after;
  return fields;
}

SamplerEpoch read_epoch(const Json& result, bool needs_state) {
  const Fields fields(result, {"indices", "batches", "length", "state"});
  if (fields.has("indices") == fields.has("batches")) {
    throw UsageError("a result must have either 'indices' or 'batches'");
  }
  SamplerEpoch epoch{.indices = fields.integers("indices", INT64_MIN, INT64_MAX, Ints())};
  for (const Json& batch : fields.list("batches")) {
    const Json named = {{"a batch", batch}};
    epoch.batches.push_back(Fields(named, {"a batch"}).integers("a batch", INT64_MIN, INT64_MAX));
  }
  if (fields.has("length")) epoch.length = fields.integer("length", 0, INT64_MAX);
  if (needs_state) epoch.state = fields.text("state");
  return epoch;
}

NativeSubject adapt_sampler(const Json& common, const Names& takes, const Ask& ask) {
  const bool stratified = common["kind"] == "stratified";
  const auto run = [=](const SamplerSetup& setup) {
    Json request = common;
    request.update(sampler_fields(setup, takes, stratified));
    SamplerEpoch epoch;
    ask(std::move(request),
        [&](const Json& result) { epoch = read_epoch(result, setup.stop_after.has_value()); });
    return epoch;
  };
  return properties::sampler_subject({run, {takes.begin(), takes.end()}});
}

NativeSubject adapt_collective(const Json& common, const Names& /*takes*/, const Ask& ask) {
  return properties::tensor_subject(WorldFunction([=](const Arrays& inputs) {
    Json request = common;
    for (const Array& input : inputs) request["inputs"].push_back(with_data(input));
    Arrays outputs;
    ask(std::move(request), [&](const Json& result) {
      const Fields fields(result, {"outputs"});
      if (!fields.has("outputs")) throw UsageError("'outputs' is missing");
      for (const Json& output : fields.list("outputs")) {
        try {
          outputs.push_back(to_array(output));
        } catch (const UsageError& error) {
          throw UsageError(fmt::format("outputs[{}]: {}", outputs.size(), error.what()));
        }
      }
    });
    return outputs;
  }));
}

}  // namespace

Subject exec_subject(const Request& request) {
  const Names samplers = {"sampler", "stratified"};
  const Names collectives = {"all_gather", "all_reduce", "reduce_scatter", "all_to_all"};
  const std::string kind = request.kind->name();
  const bool is_sampler = contains(samplers, kind);
  if (!is_sampler && !contains(collectives, kind)) {
    throw UsageError(fmt::format(
        "an exec: subject has no process group or autograd, so it can't be of the kind {}; it may "
        "be of: {}, {}",
        kind, fmt::join(samplers, ", "), fmt::join(collectives, ", ")));
  }
  const std::string command = request.subject.substr(request.subject.find(':') + 1);
  if (command.find_first_not_of(' ') == std::string::npos) {
    throw UsageError("exec: needs a command, as in 'exec:perl sampler.pl'");
  }
  Json common = {{"kind", kind}, {"arguments", request.arguments}};
  const Contract contract(request.kind->contract_keys(), request.options.contract);
  for (const Contract::Term& term : contract.terms()) {
    if (term.key == "op") common["op"] = term.value;
    if ((term.key == "gradient" && !term.is_default) ||
        (term.key == "form" && term.value != "world" &&
         term.source == Contract::Source::kDeclared)) {
      throw UsageError(
          fmt::format("an exec: subject has the local form and no gradient, so not {}={}", term.key,
                      term.value));
    }
  }
  return {request.subject,
          ExecSubject{command, 2 * request.options.timeout,
                      std::bind_front(is_sampler ? adapt_sampler : adapt_collective, common)}};
}

}  // namespace rankcheck::tools
