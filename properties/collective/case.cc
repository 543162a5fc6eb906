#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/collective/case.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/reduction.h>

#include <span>

namespace rankcheck::properties {
namespace {

using namespace harness;

CollectiveCall read_collective_call(const Fields& fields, const Collective& collective,
                                    int64_t members) {
  CollectiveCall call{fields.integer("length", 0, kMaxElements),
                      fields.integers("shape", 1, kMaxElements, Ints()), read_dtype(fields)};
  if (collective.needs_chunks() && call.length % members != 0) {
    throw UsageError(fmt::format("{} needs a length that its {} divide", collective.name(),
                                 counted(members, "rank")));
  }
  if (call.shape.size() > 3)
    throw UsageError("'shape' may have at most 3 dimensions beside the length");
  const int64_t result_length = collective.result_length(call.length, members);
  auto elements = static_cast<double>(members * std::max({call.length, result_length, int64_t{1}}));
  for (const int64_t size : call.shape) elements *= static_cast<double>(size);
  if (elements > kMaxElements) {
    throw UsageError("the ranks' tensors would be past the limit of " +
                     counted(kMaxElements, "element") + " in all");
  }
  call.inputs = read_arrays(fields, "inputs", members, call.dtype);
  call.upstream = read_arrays(fields, "upstream", members, call.dtype);
  for (const auto& [tensors, length] :
       {std::pair{&call.inputs, call.length}, {&call.upstream, result_length}}) {
    for (const Array& tensor : *tensors) {
      if (tensor.shape() != call.shape_at(length))
        throw UsageError(fmt::format("a tensor must have the shape {}", call.shape_at(length)));
    }
  }
  return call;
}

void write_collective_sizes(const CollectiveCall& call, Json& data) {
  data["length"] = call.length;
  if (!call.shape.empty()) data["shape"] = call.shape;
  data["dtype"] = name_of(call.dtype);
}

void write_collective_values(const CollectiveCall& call, Json& data) {
  write_arrays(call.inputs, "inputs", data);
  write_arrays(call.upstream, "upstream", data);
}

std::string describe_collective_call(const CollectiveCall& call) {
  if (call.repeat) return "the same again";
  return call.shape.empty()
             ? fmt::format("length {}, {}", call.length, name_of(call.dtype))
             : fmt::format("shape {}, {}", call.shape_at(call.length), name_of(call.dtype));
}

}  // namespace

Collective Collective::named(const std::string& name) {
  require_choice("collective", name, reference::collective_names());
  return {static_cast<decltype(which)>(index_of(reference::collective_names(), name))};
}

const std::string& Collective::name() const { return reference::collective_names()[which]; }

CollectiveTerms::CollectiveTerms(const Collective& collective, const Contract& contract)
    : gradient(contract.choice<Rule>("gradient")),
      op(collective.reduces() ? contract["op"] : ""),
      may_overwrite(contract["input"] != "kept"),
      calls(contract, gradient != kUnchecked, gradient != kUnchecked) {
  calls.is_local = contract["form"] == "world";
  has_dims = !calls.is_local && contract["dims"] == "any" && contract.term("dims").is_settled();
}

Ints CollectiveCall::shape_at(int64_t rows) const {
  Ints whole = {rows};
  std::ranges::copy(shape, std::back_inserter(whole));
  return whole;
}

CollectiveCase CollectiveCase::read(const Collective& collective, const Json& data) {
  static const Names call_fields = {"length", "shape", "dtype", "inputs", "upstream", "repeat"};
  static const Names case_fields =
      with_setting_fields({"length", "shape", "dtype", "inputs", "upstream", "then"});
  const Fields fields(data, case_fields);
  CollectiveCase c{collective, read_setting(fields)};
  c.calls.push_back(read_collective_call(fields, collective, c.setting.members()));
  for (const Json& json : later_calls(fields)) {
    const Fields later(json, call_fields);
    const CollectiveCall& first = c.calls[0];
    c.calls.push_back(later.boolean("repeat", false)
                          ? CollectiveCall{first.length, first.shape, first.dtype, {}, {}, true}
                          : read_collective_call(later, collective, c.setting.members()));
  }
  return c;
}

Json CollectiveCase::write() const {
  Json data;
  data.emplace("world", setting.world);
  write_collective_sizes(calls[0], data);
  write_setting(setting, data);
  write_collective_values(calls[0], data);
  for (const CollectiveCall& call : std::span(calls).subspan(1)) {
    Json later;
    if (call.repeat) {
      later["repeat"] = true;
    } else {
      write_collective_sizes(call, later);
      write_collective_values(call, later);
    }
    data["then"].push_back(std::move(later));
  }
  return data;
}

std::string CollectiveCase::describe() const {
  std::string text =
      describe_ranks(setting) + ", " + describe_collective_call(calls[0]) + describe_looks(setting);
  for (const CollectiveCall& call : std::span(calls).subspan(1))
    text += "; then " + describe_collective_call(call);
  return text;
}

std::string CollectiveCase::outside(const Scope& scope) const {
  for (const CollectiveCall& call : calls) {
    if (!call.shape.empty() && !scope.as<CollectiveTerms>().has_dims)
      return "a call has several dimensions, and the subject is held to one";
    if ((scope.fixed.contains("dtype") && call.dtype != calls[0].dtype) ||
        (scope.fixed.contains("shape") && call.shape != calls[0].shape) ||
        (scope.fixed.contains("length") && call.length != calls[0].length)) {
      return "a later call differs in a pinned field";
    }
  }
  return "";
}

Ints CollectiveCase::result_shape(size_t call) const {
  return calls[call].shape_at(collective.result_length(calls[call].length, setting.members()));
}

Manner CollectiveCase::manner(size_t call, const CollectiveTerms& terms) const {
  Manner manner(setting, terms.calls, call == 0 || calls[call].repeat, calls[call].dtype);
  if (terms.calls.is_local) manner.tracks = manner.backward = false;
  return manner;
}

void CollectiveCase::follow(const Ints& /*kept*/, int64_t before) {
  if (!collective.needs_chunks()) return;
  for (CollectiveCall& call : calls) call.length = call.length / before * unit();
}

CollectiveCase CollectiveCase::with_values(const CollectiveTerms& terms) const {
  CollectiveCase full = *this;
  const int64_t members = setting.members();
  for (int64_t index = 0; index < std::ssize(calls); ++index) {
    CollectiveCall& call = full.calls[index];
    if (call.repeat) {
      call.inputs = full.calls[0].inputs;
      call.upstream = full.calls[0].upstream;
      continue;
    }
    for (int64_t member = 0; member < members; ++member) {
      const Recipe recipe{setting.values, setting.seed, index, member};
      if (std::ssize(call.inputs) == member)
        call.inputs.push_back(
            values_for(terms.op, call.shape_at(call.length), call.dtype, recipe, members));
      if (!manner(index, terms).backward || std::ssize(call.upstream) != member) continue;
      // A product's gradient is a product too, so what goes into it stays small.
      const auto make = terms.op == "product" ? multipliable_values : summable_values;
      call.upstream.push_back(make(result_shape(index), call.dtype, recipe, members));
    }
  }
  return full;
}

Job CollectiveCase::job(const CollectiveTerms& terms) const {
  const bool is_local = terms.calls.is_local;
  const CollectiveCase full = with_values(terms);
  std::vector<Json> tasks(is_local ? 1 : setting.members());
  int64_t elements = 0;
  for (size_t index = 0; index < calls.size(); ++index) {
    const CollectiveCall& call = full.calls[index];
    const Manner how = manner(index, terms);
    for (int64_t member = 0; member < setting.members(); ++member) {
      Json& json = tasks[is_local ? 0 : member][index];
      json["inputs"].push_back(make_view(call.inputs[member], setting.layout[member]));
      elements += std::max(call.inputs[member].numel(), count_of(result_shape(index)));
      how.write(member, json);
      if (how.backward)
        json["upstream"] = make_view(call.upstream[member], setting.upstream_layout[member]);
    }
  }
  Json options = {{"collective", collective.name()}};
  if (collective.reduces()) options["op"] = terms.op;
  Job job =
      make_job(is_local ? Setting{.world = 1, .seed = setting.seed, .mode = setting.mode} : setting,
               options, std::move(tasks), terms.calls.all_ranks_call);
  job.patience = patience_for(elements);
  job.grouped = !is_local;
  if (is_local) job.tasks[0]["world"] = setting.world;
  return job;
}

}  // namespace rankcheck::properties
