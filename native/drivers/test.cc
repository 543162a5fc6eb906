#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/view_as_real.h>
#include <c10/util/ScopeExit.h>
#include <rankcheck/harness/containment/entry.h>
#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/native/rank/tensors.h>
#include <rankcheck/native/rank/watch.h>

namespace rankcheck::native {
namespace {

// It is no std::exception, so that a body lets it pass.
struct Dropped {};

struct BodyRun {
  Watch watch;
  Json calls = Json::array();
};

BodyRun* running_body = nullptr;

BodyRun& require_body() {
  if (running_body == nullptr)
    throw std::logic_error("this is only for the body of rankcheck::given");
  return *running_body;
}

Json shown_tensor(at::Tensor tensor, const char* sort) {
  const std::string dtype = name_of(tensor.scalar_type());
  Json shown = {{"is", sort}};
  tensor = tensor.detach().to_dense();
  if (!harness::find_dtype(dtype)) {
    shown["text"] = dtype;
    tensor = tensor.is_complex() ? at::view_as_real(tensor.resolve_conj())
                                 : tensor.to(tensor.is_floating_point() ? at::kFloat : at::kLong);
  }
  shown["array"] = tensor_to_json(tensor);
  return shown;
}

// As properties/test/shown.h reads it.
Json shown_value(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined())
    return shown_tensor(value.toTensor(), "tensor");
  if (value.isScalar())
    return shown_tensor(at::scalar_tensor(value.toScalar(), value.toScalar().type()), "number");
  if (value.isTensor() || value.isNone() || value.isString())
    return {{"is", "text"}, {"text", value.isString() ? code_of(value) : "None"}};
  Json shown = {{"is", value.isList()    ? "list"
                       : value.isTuple() ? "tuple"
                                         : "dict"},
                {"parts", Json::array()}};
  if (value.isList() || value.isTuple()) {
    for (const c10::IValue& part :
         value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef())
      shown["parts"].push_back(shown_value(part));
    return shown;
  }
  if (!value.isGenericDict()) return {{"is", "other"}, {"text", "a " + value.tagKind()}};
  for (const auto& entry : value.toGenericDict()) {
    shown["keys"].push_back(code_of(entry.key()));
    shown["parts"].push_back(shown_value(entry.value()));
  }
  return shown;
}

Inputs inputs_in(const Json& run, const Declared& declared) {
  Inputs inputs;
  for (size_t index = 0; const auto& [name, input] : declared) {
    const Json& sent = run["inputs"][index++];
    const Json value = sent.value("value", Json());
    inputs[name] = value.is_null()           ? to_tensor(harness::to_array(sent))
                   : !input.choices.empty()  ? input.choices[value.get<size_t>()]
                   : value.is_boolean()      ? c10::IValue(value.get<bool>())
                   : value.is_number_float() ? c10::IValue(value.get<double>())
                                             : c10::IValue(value.get<int64_t>());
  }
  return inputs;
}

// It takes a copy, so that state which the body holds by value starts anew.
Json run_body(const Body& original, const Inputs& inputs, int64_t seed, bool watches_draws,
              const Group& group) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  generator.set_current_seed(seed);
  std::srand(seed);
  BodyRun run{Watch(watches_draws)};
  running_body = &run;
  const auto end = c10::make_scope_exit([] { running_body = nullptr; });
  Body{original}(inputs, group);
  return {{"calls", std::move(run.calls)}, {"draws", run.watch.draws()}};
}

}  // namespace

NativeSubject test_subject(const Declared& inputs, const Body& body) {
  Json declarations = Json::array();
  for (const auto& [name, input] : inputs)
    declarations.emplace_back(harness::parse_json(input.declaration))["name"] = name;
  const auto drive = [inputs, body](const Json& task, const Rank& rank) -> Json {
    Json runs = Json::array();
    for (const Json& run : task["runs"]) {
      harness::begin_next_run();
      try {
        runs.push_back(run_body(body, inputs_in(run, inputs), run["seed"],
                                task.contains("watches_draws"), rank.group({})));
      } catch (const Dropped&) {
        if (runs.empty()) return {{"dropped", true}};
        runs.push_back({{"raised", true}});
      } catch (const std::exception&) {
        if (runs.empty()) throw;
        runs.push_back({{"raised", true}});
      }
    }
    return {{"runs", std::move(runs)}};
  };
  return {{{"inputs", declarations}}, drive};
}

void note_assertion(const char* name, const c10::IValue& value, const std::string& where,
                    Json options) {
  BodyRun& run = require_body();
  const at::DisableRecordFunctionGuard unseen;
  options.update({{"name", name},
                  {"where", where},
                  {"site", where},
                  {"dtypes", run.watch.floats()},
                  {"value", shown_value(value)}});
  run.calls.push_back(std::move(options));
}

void note_assumption(bool condition) {
  require_body();
  if (!condition) throw Dropped();
}

std::string code_of(const c10::IValue& value) {
  return value.isString() ? harness::to_text(value.toStringRef()) : c10::str(value);
}

}  // namespace rankcheck::native
