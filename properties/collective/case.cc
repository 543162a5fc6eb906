#include <fmt/format.h>
#include <rankcheck/properties/collective/case.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/reduction.h>
#include <rankcheck/properties/shared/tensors/view.h>

#include <span>

namespace rankcheck::properties {
namespace {

using namespace harness;

CollectiveCall read_collective_call(const Fields& fields, const Collective& collective,
                                    int64_t members) {
  CollectiveCall call{fields.integer("length", 0, kMaxElements),
                      fields.choice("dtype", dtype_names(), "float32")};
  if (collective.needs_chunks() && call.length % members != 0) {
    throw UsageError(fmt::format("{} needs a length that its {} divide", collective.name,
                                 counted(members, "rank")));
  }
  const int64_t result_length = collective.result_length(call.length, members);
  if (members * std::max(call.length, result_length) > kMaxElements) {
    throw UsageError("the ranks' tensors would be past the limit of " +
                     counted(kMaxElements, "element") + " in all");
  }
  call.inputs = read_arrays(fields, "inputs", members, call.dtype);
  call.upstream = read_arrays(fields, "upstream", members, call.dtype);
  for (const auto& [tensors, length] :
       {std::pair{&call.inputs, call.length}, {&call.upstream, result_length}}) {
    for (const Array& tensor : *tensors) {
      if (tensor.shape() != Ints{length})
        throw UsageError(fmt::format("a tensor must have the shape [{}]", length));
    }
  }
  return call;
}

void write_collective_values(const CollectiveCall& call, Json& data) {
  write_arrays(call.inputs, "inputs", data);
  write_arrays(call.upstream, "upstream", data);
}

bool has_backward(const CollectiveCall& call, const Contract& contract) {
  return contract["gradient"] != "unchecked" && is_floating(dtype_named(call.dtype));
}

}  // namespace

CollectiveCase CollectiveCase::read(const Collective& collective, const Json& data) {
  static const Names call_fields = {"length", "dtype", "inputs", "upstream", "repeat"};
  static const Names case_fields =
      with_setting_fields({"length", "dtype", "inputs", "upstream", "then"});
  const Fields fields(data, case_fields);
  CollectiveCase c{read_setting(fields, reduction_styles())};
  c.calls.push_back(read_collective_call(fields, collective, c.setting.members()));
  for (const Json& json : later_calls(fields)) {
    const Fields later(json, call_fields);
    c.calls.push_back(
        later.boolean("repeat", false)
            ? CollectiveCall{.length = c.calls[0].length, .dtype = c.calls[0].dtype, .repeat = true}
            : read_collective_call(later, collective, c.setting.members()));
  }
  return c;
}

Json CollectiveCase::write() const {
  Json data = {{"world", setting.world}, {"length", calls[0].length}, {"dtype", calls[0].dtype}};
  write_setting(setting, data);
  write_collective_values(calls[0], data);
  for (const CollectiveCall& call : std::span(calls).subspan(1)) {
    Json later =
        call.repeat ? Json{{"repeat", true}} : Json{{"length", call.length}, {"dtype", call.dtype}};
    if (!call.repeat) write_collective_values(call, later);
    data["then"].push_back(std::move(later));
  }
  return data;
}

std::string CollectiveCase::outside(const Collective& collective, const Scope& scope) const {
  const Contract& contract = scope.contract;
  for (const CollectiveCall& call : calls) {
    if (!contains(contract.list("dtypes"), call.dtype))
      return call.dtype + " is not among the contract's dtypes";
    if (!can_reduce(collective.op(contract), call.dtype))
      return fmt::format("op={} does not apply to {}", contract["op"], call.dtype);
    if ((scope.fixed.contains("dtype") && call.dtype != calls[0].dtype) ||
        (scope.fixed.contains("length") && call.length != calls[0].length)) {
      return "a later call differs in a pinned field";
    }
  }
  if (contract["form"] == "world" && !setting.group.empty())
    return "it passes a group, and form=world";
  return setting_outside(setting, scope);
}

CollectiveCase CollectiveCase::with_values(const Collective& collective,
                                           const Contract& contract) const {
  CollectiveCase full = *this;
  const int64_t members = setting.members();
  const std::string op = collective.op(contract);
  for (int64_t index = 0; index < std::ssize(calls); ++index) {
    CollectiveCall& call = full.calls[index];
    if (call.repeat) {
      call.inputs = full.calls[0].inputs;
      call.upstream = full.calls[0].upstream;
      continue;
    }
    const Dtype dtype = dtype_named(call.dtype);
    for (int64_t member = 0; member < members; ++member) {
      const Recipe recipe{setting.values, setting.seed, index, member};
      if (std::ssize(call.inputs) == member)
        call.inputs.push_back(values_for(op, {call.length}, dtype, recipe, members));
      if (!has_backward(call, contract) || std::ssize(call.upstream) != member) continue;
      // A product's gradient is a product too, so what goes into it stays small.
      const auto make = op == "product" ? multipliable_values : summable_values;
      call.upstream.push_back(
          make({collective.result_length(call.length, members)}, dtype, recipe, members));
    }
  }
  return full;
}

Job CollectiveCase::job(const Collective& collective, const Contract& contract) const {
  const bool is_local = contract["form"] == "world";
  const CollectiveCase full = with_values(collective, contract);
  std::vector<Json> tasks(is_local ? 1 : setting.members());
  for (size_t index = 0; index < calls.size(); ++index) {
    const CollectiveCall& call = full.calls[index];
    for (int64_t member = 0; member < setting.members(); ++member) {
      Json& json = tasks[is_local ? 0 : member][index];
      json["inputs"].push_back(make_view(call.inputs[member], setting.layout_of(member)));
      if (!has_backward(call, contract)) continue;
      json["track"] = true;
      json["upstream"] = make_view(call.upstream[member], setting.upstream_layout_of(member));
    }
  }
  Json options = {{"collective", collective.name}};
  if (collective.reduces()) options["op"] = contract["op"];
  if (!is_local) return make_job(setting, options, std::move(tasks));
  Job job = make_job({.world = 1, .seed = setting.seed}, options, std::move(tasks));
  job.tasks[0]["world"] = setting.world;
  job.grouped = false;
  return job;
}

}  // namespace rankcheck::properties
