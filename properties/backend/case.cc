#include <fmt/format.h>
#include <fmt/ranges.h>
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
  BackendCall call{
      static_cast<BackendOp>(index_of(backend_ops(), fields.choice("op", backend_ops()))),
      fields.integer("length", 0, kMaxElements, 1), fields.integers("shape", 1, 1 << 12, Ints()),
      read_dtype(fields)};
  if (call.reduces()) call.reduce = fields.choice("reduce", reduce_ops(), "sum");
  if (call.has_root()) call.root = fields.integer("root", 0, members - 1, 0);
  call.uneven = call.op == BackendOp::kAllToAllSingle && fields.boolean("uneven", false);
  call.is_async = fields.boolean("async", false);
  if (!can_reduce(call.reduction(), call.dtype))
    throw UsageError(call.reduce + " does not apply to " + name_of(call.dtype));
  if (call.shape.size() > 3 ||
      count_of(call.shape) * std::max<int64_t>(call.length, 1) > kMaxElements / members / members) {
    throw UsageError("the ranks' tensors would be past the limit of 4 dimensions or " +
                     counted(kMaxElements, "element") + " in all");
  }
  return call;
}

void write_backend_call(const BackendCall& call, Json& data) {
  data["op"] = call.name();
  data["length"] = call.length;
  if (!call.shape.empty()) data["shape"] = call.shape;
  data["dtype"] = name_of(call.dtype);
  if (call.reduces()) data["reduce"] = call.reduce;
  if (call.root != 0) data["root"] = call.root;
  if (call.uneven) data["uneven"] = true;
  if (call.is_async) data["async"] = true;
}

std::string describe_backend_call(const BackendCall& call) {
  Names parts = {describe_type(name_of(call.dtype), call.chunk_shape())};
  if (call.reduces()) parts.push_back(call.reduce);
  if (call.op == BackendOp::kBroadcast) parts.push_back(fmt::format("root {}", call.root));
  if (call.uneven) parts.emplace_back("uneven");
  if (call.op == BackendOp::kBarrier) parts = {fmt::format("member {} late", call.root)};
  if (call.is_async) parts.emplace_back("async");
  return fmt::format("{}({})", call.name(), fmt::join(parts, ", "));
}

}  // namespace

Ints BackendCall::chunk_shape() const {
  Ints whole = {length};
  std::ranges::copy(shape, std::back_inserter(whole));
  return whole;
}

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
  std::erase_if(case_fields, [](const std::string& name) {
    return contains({"upstream_layout", "mode", "untracked", "after_another"}, name);
  });
  const Fields fields(data, case_fields);
  BackendCase c{read_setting(fields)};
  c.calls.push_back(read_backend_call(fields, c.setting.members()));
  for (const Json& json : later_calls(fields))
    c.calls.push_back(read_backend_call({json, call_fields}, c.setting.members()));
  return c;
}

Json BackendCase::write() const {
  Json data = {{"world", setting.world}};
  write_backend_call(calls[0], data);
  write_setting(setting, data);
  for (size_t index = 1; index < calls.size(); ++index)
    write_backend_call(calls[index], data["then"][index - 1]);
  return data;
}

std::string BackendCase::describe() const {
  Names words;
  for (const BackendCall& call : calls) words.push_back(describe_backend_call(call));
  return fmt::format("{}, {}{}", describe_ranks(setting), fmt::join(words, " then "),
                     describe_looks(setting));
}

void BackendCase::follow(const Ints& kept, int64_t /*before*/) {
  for (BackendCall& call : calls) call.root = std::min(call.root, std::ssize(kept) - 1);
}

std::vector<Buffers> BackendCase::buffers(size_t index) const {
  const BackendCall& call = calls[index];
  const int64_t members = setting.members();
  std::vector<Buffers> all(members);
  if (call.op == BackendOp::kBarrier) return all;
  const bool scatters = call.op >= BackendOp::kReduceScatter;
  const bool is_joined = call.op == BackendOp::kAllGatherIntoTensor ||
                         call.op == BackendOp::kReduceScatterTensor ||
                         call.op == BackendOp::kAllToAllSingle;

  // sent[from][to] is the chunk that one member has for another.
  std::vector<Arrays> sent(members);
  for (int64_t from = 0; from < members; ++from) {
    for (int64_t to = 0; to < members; ++to) {
      Ints shape = {call.uneven ? (from * 3 + to * 5 + setting.seed + 1) % (call.length + 1)
                                : call.length};
      std::ranges::copy(call.shape, std::back_inserter(shape));
      const Recipe recipe{setting.values, setting.seed, static_cast<int64_t>(index) * members + to,
                          from};
      sent[from].push_back(to > 0 && !scatters
                               ? sent[from][0]
                               : values_for(call.reduction(), shape, call.dtype, recipe, members));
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
    } else if (call.op == BackendOp::kBroadcast) {
      own.due = {arriving[call.root]};
    } else {
      own.due = is_joined ? Arrays{reference::gather(arriving)} : arriving;
    }
    if (call.op == BackendOp::kAllReduce || call.op == BackendOp::kBroadcast) {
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
      Json json = {{"op", call.name()},
                   {"reduce", call.reduction()},
                   {"root", setting.rank_of(call.root)},
                   {"async", call.is_async},
                   {"input_splits", own.input_splits},
                   {"output_splits", own.output_splits},
                   {"inputs", Json::array()},
                   {"outputs", Json::array()}};
      for (const Array& input : own.inputs)
        json["inputs"].push_back(make_view(input, setting.layout[member]));
      for (const Array& output : own.outputs)
        json["outputs"].push_back(make_view(output, setting.layout[member]));
      tasks[member].push_back(std::move(json));
    }
  }
  Job job = make_job(setting, Json::object(), std::move(tasks));
  job.patience = patience_for(count_of(largest_input()) * setting.members() * setting.members());
  return job;
}

}  // namespace rankcheck::properties
