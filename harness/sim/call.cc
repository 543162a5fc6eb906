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
    {"monitored_barrier", Op::kMonitoredBarrier},
    {"new_group", Op::kNewGroup},
    {"send", Op::kSend},
    {"recv", Op::kRecv},
};

template <typename T>
T field_or(const Json& message, const char* name, T fallback = {}) {
  const auto found = message.find(name);
  return found == message.end() ? std::move(fallback) : found->get<T>();
}

std::optional<int64_t> number_if_any(const Json& message, const char* name) {
  const auto found = message.find(name);
  return found == message.end() ? std::nullopt : std::optional(found->get<int64_t>());
}

std::span<uint8_t> in_slot(const Json& message, const Json& part, Slots& slots) {
  return slots.part(message.at("slot"), part.at(0), part.at(1));
}

std::vector<Buffer> read_buffers(const Json& message, const char* name, Slots& slots) {
  std::vector<Buffer> buffers;
  const auto list = message.find(name);
  if (list == message.end()) return buffers;
  for (const Json& json : *list) {
    Buffer& buffer =
        buffers.emplace_back(Buffer{json.at("dtype"), json.at("shape"),
                                    field_or<Ints>(json, "stride"), number_if_any(json, "device")});
    if (json.contains("part")) buffer.bytes = in_slot(message, json["part"], slots);
    const auto bytes = json.find("bytes");
    if (bytes == json.end()) continue;
    buffer.held = std::make_shared<const reference::Bytes>(bytes->get_binary());
    buffer.bytes = *buffer.held;
  }
  return buffers;
}

}  // namespace

int64_t Buffer::span() const {
  if (stride.empty() || numel() == 0) return numel();
  int64_t span = 1;
  for (size_t dim = 0; dim < shape.size(); ++dim) span += (shape[dim] - 1) * stride.at(dim);
  return span;
}

Ints Buffer::memory_order() const {
  Ints dims;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (shape[dim] > 1) dims.push_back(dim);
  }
  if (!stride.empty())
    std::ranges::stable_sort(dims, std::greater(), [&](int64_t dim) { return stride.at(dim); });
  return dims;
}

bool Buffer::is_dense() const {
  if (stride.empty()) return true;
  int64_t inner = numel();
  return std::ranges::all_of(memory_order(),
                             [&](int64_t dim) { return stride[dim] == (inner /= shape[dim]); });
}

bool Buffer::is_channels_last() const {
  if (stride.empty() || shape.size() < 4 || shape.size() > 5 || !is_dense()) return false;
  const auto place = [](int64_t dim) { return dim == 1 ? INT64_MAX : dim; };
  return std::ranges::is_sorted(memory_order(), {}, place);
}

Call::Call(const Json& message, int rank, int world, Slots& slots)
    : id(message.at("id")),
      rank(rank),
      group(field_or<std::string>(message, "group")),
      members(field_or<Ints>(message, "members")),
      size(members.empty() ? world : std::ssize(members)),
      group_rank(members.empty() ? rank : std::ranges::find(members, rank) - members.begin()),
      root(field_or<int64_t>(message, "root")),
      tag(field_or<int64_t>(message, "tag")),
      reduce(field_or<std::string>(message, "reduce")),
      factor(field_or<double>(message, "factor", 1)),
      in(read_buffers(message, "in", slots)),
      out(read_buffers(message, "out", slots)),
      in_splits(field_or<Ints>(message, "in_splits")),
      out_splits(field_or<Ints>(message, "out_splits")),
      where(field_or<std::string>(message, "where")),
      events(field_or<int64_t>(message, "events")),
      backend(message.contains("nccl") ? Backend::kNccl : Backend::kGloo),
      stays_on_gloo(message.contains("gloo")),
      is_sparse(message.contains("sparse")),
      coalesced(field_or<Names>(message, "coalesced")),
      batch(number_if_any(message, "batch")),
      after(field_or<Ints>(message, "after")),
      is_second_wait(message.contains("again")),
      is_eager(message.contains("eager")),
      node(field_or<int64_t>(message, "node")),
      gpu(number_if_any(message, "gpu")),
      has_moved(message.contains("moved")),
      is_misguessed(message.contains("misguessed")) {
  const auto& name = message.at("op").get_ref<const std::string&>();
  const auto* spelling = std::ranges::find(kSpellings, name, &Spelling::name);
  if (spelling == std::end(kSpellings) || group_rank == size ||
      std::ranges::any_of(members, [&](int64_t member) { return member < 0 || member >= world; })) {
    throw UsageError("no such call: " + excerpt(name));
  }
  op = spelling->op;
  if (message.contains("room")) room = in_slot(message, message["room"], slots);
  tensor_form = spelling->tensor_form;
}

const Buffer* Call::first_buffer() const {
  if (!in.empty()) return in.data();
  return out.empty() ? nullptr : out.data();
}

Ints Call::piece_sizes(const std::vector<Buffer>& buffers, const Ints& splits) const {
  Ints sizes;
  for (int64_t member = 0; member < size; ++member) {
    if (!tensor_form) {
      sizes.push_back(buffers[member].numel());
    } else if (splits.empty() || buffers[0].numel() == 0) {
      sizes.push_back(buffers[0].numel() / size);
    } else {
      sizes.push_back(buffers[0].numel() / buffers[0].shape[0] * splits[member]);
    }
  }
  return sizes;
}

std::string Call::story() const {
  return fmt::format("rank {} called {}{}{}", rank, text(), where.empty() ? "" : " at ", where);
}

std::string Call::text() const {
  Names parts;
  if (const Buffer* shown = first_buffer())
    parts.push_back(describe_type(shown->dtype, shown->shape));
  if (!reduce.empty()) parts.push_back(reduce);
  if (op == Op::kBroadcast || op == Op::kReduce || op == Op::kGather || op == Op::kScatter) {
    parts.push_back(fmt::format("root {}", root));
  } else if (is_pair()) {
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
