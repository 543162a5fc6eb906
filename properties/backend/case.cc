#include <rankcheck/properties/backend/case.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/reduction.h>
#include <rankcheck/properties/shared/tensors/view.h>
#include <rankcheck/reference/array_collectives.h>
#include <rankcheck/reference/array_gather.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

BackendCall read_backend_call(const Fields& fields, int64_t members) {
  BackendCall call{fields.choice("op", backend_ops()), fields.integer("length", 0, kMaxElements, 1),
                   fields.integers("shape", 1, 1 << 12, Ints()),
                   fields.choice("dtype", dtype_names(), "float32")};
  if (call.reduces()) call.reduce = fields.choice("reduce", reduce_ops(), "sum");
  if (call.op == "broadcast") call.root = fields.integer("root", 0, members - 1, 0);
  call.uneven = call.op == "all_to_all_single" && fields.boolean("uneven", false);
  call.is_async = fields.boolean("async", false);
  if (!can_reduce(call.reduce, call.dtype))
    throw UsageError(call.reduce + " does not apply to " + call.dtype);
  if (call.shape.size() > 3 ||
      count_of(call.shape) * std::max<int64_t>(call.length, 1) > kMaxElements / members / members) {
    throw UsageError("the ranks' tensors would be past the limit of 4 dimensions or " +
                     counted(kMaxElements, "element") + " in all");
  }
  return call;
}

void write_backend_call(const BackendCall& call, Json& data) {
  data["op"] = call.op;
  data["length"] = call.length;
  if (!call.shape.empty()) data["shape"] = call.shape;
  data["dtype"] = call.dtype;
  if (call.reduces()) data["reduce"] = call.reduce.empty() ? "sum" : call.reduce;
  if (call.root != 0) data["root"] = call.root;
  if (call.uneven) data["uneven"] = true;
  if (call.is_async) data["async"] = true;
}

}  // namespace

const Names& backend_ops() {
  static const Names ops = {"all_reduce",     "broadcast",
                            "all_gather",     "all_gather_into_tensor",
                            "reduce_scatter", "reduce_scatter_tensor",
                            "all_to_all",     "all_to_all_single",
                            "barrier"};
  return ops;
}

BackendCase BackendCase::read(const Json& data) {
  static const Names call_fields = {"op",     "length", "shape",  "dtype",
                                    "reduce", "root",   "uneven", "async"};
  Names case_fields = with_setting_fields(call_fields);
  case_fields.emplace_back("then");
  std::erase(case_fields, "upstream_layout");
  const Fields fields(data, case_fields);
  BackendCase c{read_setting(fields, reduction_styles())};
  c.calls.push_back(read_backend_call(fields, c.setting.members()));
  for (const Json& json : later_calls(fields))
    c.calls.push_back(read_backend_call({json, call_fields}, c.setting.members()));
  return c;
}

Json BackendCase::write() const {
  Json data = {{"world", setting.world}};
  write_backend_call(calls[0], data);
  write_setting(setting, data);
  data.erase("upstream_layout");
  for (size_t index = 1; index < calls.size(); ++index)
    write_backend_call(calls[index], data["then"][index - 1]);
  return data;
}

std::vector<Buffers> BackendCase::buffers(size_t index) const {
  const BackendCall& call = calls[index];
  const int64_t members = setting.members();
  std::vector<Buffers> all(members);
  if (call.op == "barrier") return all;
  const bool scatters = call.op.starts_with("reduce_scatter") || call.op.starts_with("all_to_all");
  const bool is_joined = call.op.ends_with("tensor") || call.op.ends_with("single");

  // sent[from][to] is the chunk that one member has for another.
  std::vector<Arrays> sent(members);
  for (int64_t from = 0; from < members; ++from) {
    for (int64_t to = 0; to < members; ++to) {
      Ints shape = {call.uneven ? (from * 3 + to * 5 + setting.seed + 1) % (call.length + 1)
                                : call.length};
      std::ranges::copy(call.shape, std::back_inserter(shape));
      const Recipe recipe{setting.values, setting.seed, static_cast<int64_t>(index) * members + to,
                          from};
      sent[from].push_back(
          to > 0 && !scatters
              ? sent[from][0]
              : values_for(call.reduce, shape, dtype_named(call.dtype), recipe, members));
    }
  }
  for (int64_t member = 0; member < members; ++member) {
    Buffers& own = all[member];
    Arrays arriving;
    for (int64_t other = 0; other < members; ++other) {
      arriving.push_back(sent[other][member]);
      if (!call.uneven) continue;
      own.input_splits.push_back(sent[member][other].shape()[0]);
      own.output_splits.push_back(sent[other][member].shape()[0]);
    }
    if (call.reduces()) {
      own.reduced = arriving;
      own.due = {reference::reduce(arriving, call.reduce)};
    } else if (call.op == "broadcast") {
      own.due = {arriving[call.root]};
    } else {
      own.due = is_joined ? Arrays{reference::gather(arriving)} : arriving;
    }
    if (call.op == "all_reduce" || call.op == "broadcast") {
      own.outputs = {sent[member][0]};
      continue;
    }
    own.inputs = !scatters   ? Arrays{sent[member][0]}
                 : is_joined ? Arrays{reference::gather(sent[member])}
                             : sent[member];
    // Unlike what is due in every element, so that one left unwritten shows.
    for (const Array& due : own.due) {
      std::vector<double> unlike = due.reals();
      for (double& value : unlike) value = value == 0 ? 1 : 0;
      own.outputs.push_back(Array::of_reals(due.dtype(), due.shape(), unlike));
    }
  }
  return all;
}

Job BackendCase::job() const {
  std::vector<Json> tasks(setting.members());
  for (size_t index = 0; index < calls.size(); ++index) {
    const BackendCall& call = calls[index];
    const std::vector<Buffers> all = buffers(index);
    for (size_t member = 0; member < all.size(); ++member) {
      const Buffers& own = all[member];
      Json json = {{"op", call.op},
                   {"reduce", call.reduce},
                   {"root", setting.rank_of(call.root)},
                   {"async", call.is_async},
                   {"input_splits", own.input_splits},
                   {"output_splits", own.output_splits},
                   {"inputs", Json::array()},
                   {"outputs", Json::array()}};
      for (const Array& input : own.inputs)
        json["inputs"].push_back(make_view(input, setting.layout_of(member)));
      for (const Array& output : own.outputs)
        json["outputs"].push_back(make_view(output, setting.layout_of(member)));
      tasks[member].push_back(std::move(json));
    }
  }
  return make_job(setting, Json::object(), std::move(tasks));
}

}  // namespace rankcheck::properties
