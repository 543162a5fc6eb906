#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/backend/case.h>
#include <rankcheck/properties/backend/kind.h>
#include <rankcheck/properties/backend/properties.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/reduction.h>
#include <rankcheck/properties/shared/tensors/view.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

std::vector<BackendCase> small_sequences(const Scope& scope) {
  const Names dtypes = scope.contract.list("dtypes");
  std::vector<BackendCase> all;
  const auto for_each_op = [&](const Setting& setting, BackendCall call) {
    for (const std::string& op : backend_ops()) {
      call.op = op;
      if (call.dtype.empty()) call.dtype = dtypes[0];
      all.push_back({setting, {call}});
    }
  };
  for (const int64_t world : {1, 2, 3}) {
    for (const int64_t length : {1, 0}) for_each_op({world}, {.length = length, .dtype = ""});
  }
  for_each_op({}, {.length = 2, .dtype = "", .root = 1, .uneven = true, .is_async = true});
  for (const std::string& dtype : dtypes) {
    for_each_op({.values = "special"}, {.length = 9, .dtype = dtype});
    for (const std::string& reduce : reduce_ops()) {
      all.push_back(
          {{.world = 3, .values = "rounding"}, {{.length = 9, .dtype = dtype, .reduce = reduce}}});
    }
  }
  for (const char* layout : {"strided", "offset"})
    for_each_op({.layout = {layout}}, {.length = 2, .dtype = ""});
  for_each_op({.layout = {"contiguous", "transposed"}}, {.length = 2, .shape = {2}, .dtype = ""});
  for_each_op({3, {1, 2}}, {.dtype = ""});
  return all;
}

BackendCall random_backend_call(Draw& draw, const Scope& scope, int64_t members) {
  BackendCall call{draw.pick(backend_ops()),
                   draw.edgy(0, 9, members),
                   {},
                   draw.pick(scope.contract.list("dtypes"))};
  if (members <= 16 && draw.one_in(20)) {
    // Now and then past the size at which backends start to work in pieces.
    call.length = draw.edgy(31, draw.one_in(8) ? (1 << 20) / members / members : 4200, members);
  } else {
    for (int64_t dims = draw.uniform(0, 3); dims > 0; --dims)
      call.shape.push_back(draw.uniform(1, 3));
  }
  if (call.reduces()) call.reduce = draw.pick(reduce_ops());
  call.root = draw.uniform(0, members - 1);
  call.uneven = draw.one_in(2);
  call.is_async = draw.one_in(2);
  return call;
}

std::vector<BackendCase> simpler_sequences(const BackendCase& c) {
  std::vector<BackendCase> all = with_a_call_less(c);
  for (const Shrunk& shrunk : fewer_ranks(c.setting)) {
    BackendCase& smaller = all.emplace_back(c);
    smaller.setting = shrunk.setting;
    for (BackendCall& call : smaller.calls)
      call.root = std::min(call.root, shrunk.setting.members() - 1);
  }
  for (const Setting& setting : plainer_settings(c.setting)) all.emplace_back(c).setting = setting;
  for (size_t index = 0; index < c.calls.size(); ++index) {
    const BackendCall& call = c.calls[index];
    const auto next = [&]() -> BackendCall& { return all.emplace_back(c).calls[index]; };
    if (!call.shape.empty()) next().shape.pop_back();
    for (const int64_t length : towards(call.length, 1)) next().length = length;
    for (size_t dim = 0; dim < call.shape.size(); ++dim) {
      for (const int64_t size : towards(call.shape[dim], 1)) next().shape[dim] = size;
    }
    for (const std::string& dtype : plainer_dtypes(call.dtype)) next().dtype = dtype;
    if (call.reduces()) next().reduce = "sum";
    next().root = 0;
    next().uneven = false;
    next().is_async = false;
  }
  return all;
}

std::string describe_backend_call(const BackendCall& call) {
  Ints shape = {call.length};
  std::ranges::copy(call.shape, std::back_inserter(shape));
  Names parts = {describe_type(call.dtype, shape)};
  if (call.reduces()) parts.push_back(call.reduce);
  if (call.op == "broadcast") parts.push_back(fmt::format("root {}", call.root));
  if (call.uneven) parts.emplace_back("uneven");
  if (call.op == "barrier") parts.clear();
  if (call.is_async) parts.emplace_back("async");
  return fmt::format("{}({})", call.op, fmt::join(parts, ", "));
}

class BackendKind : public Kind {
 public:
  std::string name() const override { return "backend"; }
  std::string summary() const override {
    return "gloo, shm or module:name: a whole c10d backend, on real processes";
  }
  std::string driver() const override { return "backend"; }
  bool is_backend() const override { return true; }
  std::map<std::string, std::string> python_subjects() const override {
    return {{"gloo", ""}, {"shm", "rankcheck.shm"}};
  }
  std::vector<ContractKey> contract_keys() const override { return setting_keys(dtype_names()); }
  std::vector<PropertyInfo> properties() const override { return backend_properties(); }

  Json read(const Json& data) const override { return BackendCase::read(data).write(); }
  std::string outside(const Json& data, const Scope& scope) const override {
    const BackendCase c = BackendCase::read(data);
    for (const BackendCall& call : c.calls) {
      if (!contains(scope.contract.list("dtypes"), call.dtype))
        return call.dtype + " is not among the contract's dtypes";
    }
    return setting_outside(c.setting, scope);
  }

  std::vector<Json> small_cases(const Scope& scope) const override {
    return written(small_sequences(scope));
  }
  Json random_case(Draw& draw, const Scope& scope) const override {
    BackendCase c{random_setting(draw, scope)};
    if (draw.one_in(5)) c.setting.values = "rounding";
    // Pinned fields are those of the first call, so a search that pins one makes no others.
    const bool is_pinned = scope.fixed.contains("op") || scope.fixed.contains("dtype") ||
                           scope.fixed.contains("length");
    for (int64_t calls = is_pinned ? 1 : draw.uniform(1, 4); calls > 0; --calls) {
      c.calls.push_back(random_backend_call(draw, scope, c.setting.members()));
    }
    return c.write();
  }
  std::vector<Json> shrinks(const Json& data) const override {
    return written(simpler_sequences(BackendCase::read(data)));
  }

  std::vector<Job> jobs(const Json& data, const Scope& scope) const override {
    std::vector<Job> jobs;
    jobs.push_back(BackendCase::read(data).job());
    jobs[0].backend = scope.subject.at("backend");
    return jobs;
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_backend(trial); }

  std::string describe(const Json& data) const override {
    const BackendCase c = BackendCase::read(data);
    Names calls;
    for (const BackendCall& call : c.calls) calls.push_back(describe_backend_call(call));
    return fmt::format("{}, {}{}", describe_ranks(c.setting), fmt::join(calls, " then "),
                       describe_layouts(c.setting));
  }

  std::vector<Trait> traits(const Json& data, const Scope& scope) const override {
    const BackendCase c = BackendCase::read(data);
    std::vector<Trait> traits;
    if (std::ranges::count(c.calls, 0, &BackendCall::length) > 0) traits.push_back({"no elements"});
    add_traits(c.setting, c.calls.back().dtype, scope, traits);
    // A backend that cannot take views fails on one rank as on several, and that is one fault.
    std::erase_if(traits, [](const Trait& trait) { return trait.name == "one rank"; });
    return traits;
  }
};

}  // namespace

const Kind& backend_kind() {
  static const BackendKind kind;
  return kind;
}

}  // namespace rankcheck::properties
