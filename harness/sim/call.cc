#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/harness/sim/call.h>

namespace rankcheck::harness {
namespace {

struct Spelling {
  std::string_view name;
  Op op;
  bool tensor_form = false;
};

constexpr Spelling kSpellings[] = {
    {"all_gather", Op::kAllGather},
    {"all_gather_into_tensor", Op::kAllGather, true},
    {"all_reduce", Op::kAllReduce},
    {"reduce_scatter", Op::kReduceScatter},
    {"reduce_scatter_tensor", Op::kReduceScatter, true},
    {"all_to_all", Op::kAllToAll},
    {"all_to_all_single", Op::kAllToAll, true},
    {"broadcast", Op::kBroadcast},
    {"reduce", Op::kReduce},
    {"gather", Op::kGather},
    {"scatter", Op::kScatter},
    {"barrier", Op::kBarrier},
    {"new_group", Op::kNewGroup},
    {"send", Op::kSend},
    {"recv", Op::kRecv},
};

template <typename T>
T field_or(const Json& message, const char* name, T fallback = {}) {
  const auto found = message.find(name);
  return found == message.end() ? std::move(fallback) : found->get<T>();
}

std::vector<Buffer> read_buffers(const Json& message, const char* name) {
  std::vector<Buffer> buffers;
  const auto list = message.find(name);
  if (list == message.end()) return buffers;
  for (const Json& json : *list) {
    Buffer& buffer = buffers.emplace_back(
        Buffer{json.at("dtype"), json.at("shape"), field_or<Ints>(json, "stride")});
    const auto bytes = json.find("bytes");
    const auto dtype = find_dtype(buffer.dtype);
    if (bytes == json.end() || !dtype) continue;
    buffer.values = Array(*dtype, {buffer.numel()}, bytes->get_binary());
  }
  return buffers;
}

}  // namespace

Call::Call(const Json& message, int rank, int world)
    : id(message.at("id")),
      rank(rank),
      group(field_or<std::string>(message, "group")),
      members(field_or<Ints>(message, "members")),
      size(members.empty() ? world : std::ssize(members)),
      group_rank(members.empty() ? rank : std::ranges::find(members, rank) - members.begin()),
      root(field_or<int64_t>(message, "root")),
      tag(field_or<int64_t>(message, "tag")),
      reduce(field_or<std::string>(message, "reduce")),
      in(read_buffers(message, "in")),
      out(read_buffers(message, "out")),
      in_splits(field_or<Ints>(message, "in_splits")),
      out_splits(field_or<Ints>(message, "out_splits")) {
  const auto& name = message.at("op").get_ref<const std::string&>();
  const auto* spelling = std::ranges::find(kSpellings, name, &Spelling::name);
  if (spelling == std::end(kSpellings) || group_rank == size ||
      std::ranges::any_of(members, [&](int64_t member) { return member < 0 || member >= world; })) {
    throw UsageError("no such call: " + excerpt(name));
  }
  op = spelling->op;
  tensor_form = spelling->tensor_form;
}

std::string Call::text() const {
  Names parts;
  if (!in.empty() || !out.empty()) {
    const Buffer& shown = in.empty() ? out[0] : in[0];
    parts.push_back(describe_type(shown.dtype, shown.shape));
  }
  if (!reduce.empty()) parts.push_back(reduce);
  if (op == Op::kBroadcast || op == Op::kReduce || op == Op::kGather || op == Op::kScatter) {
    parts.push_back(fmt::format("root {}", root));
  } else if (op == Op::kSend || op == Op::kRecv) {
    parts.push_back(root < 0 ? "from any"
                             : fmt::format("{} {}", op == Op::kSend ? "to" : "from", root));
    if (tag != 0) parts.push_back(fmt::format("tag {}", tag));
  }
  if (!in_splits.empty()) parts.push_back(fmt::format("splits {}", in_splits));
  if (!members.empty() && members.size() <= 16) parts.push_back(fmt::format("group {}", members));
  const auto* spelling = std::ranges::find_if(kSpellings, [&](const Spelling& each) {
    return each.op == op && each.tensor_form == tensor_form;
  });
  return fmt::format("{}({})", spelling->name, fmt::join(parts, ", "));
}

}  // namespace rankcheck::harness
