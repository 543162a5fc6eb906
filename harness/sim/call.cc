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
    {"split", Op::kSplit},
    {"send", Op::kSend},
    {"recv", Op::kRecv},
};

template <typename T>
using Members = std::initializer_list<std::pair<std::string_view, T Call::*>>;

constexpr Members<int64_t> kNumbers = {{"id", &Call::id},
                                       {"root", &Call::root},
                                       {"tag", &Call::tag},
                                       {"events", &Call::events},
                                       {"node", &Call::node}};
constexpr Members<std::string> kTexts = {
    {"group", &Call::group}, {"reduce", &Call::reduce}, {"where", &Call::where}};
constexpr Members<Ints> kLists = {{"after", &Call::after},
                                  {"members", &Call::members},
                                  {"in_splits", &Call::in_splits},
                                  {"out_splits", &Call::out_splits}};
// Each is true if it is there at all.
constexpr Members<bool> kFlags = {
    {"gloo", &Call::stays_on_gloo},   {"sparse", &Call::is_sparse},
    {"again", &Call::is_second_wait}, {"eager", &Call::is_eager},
    {"moved", &Call::has_moved},      {"misguessed", &Call::is_misguessed},
    {"queues", &Call::only_queues}};

template <typename T>
T* member_named(std::string_view key, Members<T> members, Call& call) {
  for (const auto& [name, member] : members) {
    if (name == key) return &(call.*member);
  }
  return nullptr;
}

std::span<uint8_t> in_slot(Unpacker& packed, Slots& slots) {
  const Json part = packed.json();
  return slots.part(part.at(0), part.at(1), part.at(2));
}

std::vector<Buffer> read_buffers(Unpacker& packed, Slots& slots) {
  std::vector<Buffer> buffers(packed.list());
  for (Buffer& buffer : buffers) {
    packed.open_object();
    while (const auto key = packed.key()) {
      if (*key == "dtype") {
        buffer.dtype = packed.text();
      } else if (*key == "shape" || *key == "stride") {
        (*key == "shape" ? buffer.shape : buffer.stride) = packed.integers();
      } else if (*key == "device") {
        buffer.device = packed.integer();
      } else {
        buffer.bytes = *key == "part" ? in_slot(packed, slots) : packed.bytes();
      }
    }
  }
  return buffers;
}

void read_rare_field(std::string_view key, const Json& value, Call& call) {
  if (bool* flag = member_named(key, kFlags, call)) *flag = true;
  if (key == "nccl") call.backend = Backend::kNccl;
  if (key == "nccl2") call.engine = Engine::kNccl2;
  if (key == "shared") call.pairs_apart = false;
  if (key == "bound") call.bound = value.get<int64_t>();
  if (key == "factor") call.factor = value;
  if (key == "coalesced") call.coalesced = value.get<Names>();
  if (key == "batch") call.batch = value.get<int64_t>();
  if (key == "gpu") call.gpu = value.get<int64_t>();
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

Call::Call(Unpacker& packed, std::shared_ptr<const reference::Bytes> held, int rank, int world,
           Slots& slots)
    : rank(rank), held(std::move(held)) {
  std::string_view name;
  packed.open_object();
  while (const auto key = packed.key()) {
    if (*key == "op") {
      name = packed.text();
    } else if (*key == "in" || *key == "out") {
      (*key == "in" ? in : out) = read_buffers(packed, slots);
    } else if (int64_t* number = member_named(*key, kNumbers, *this)) {
      *number = packed.integer();
    } else if (std::string* words = member_named(*key, kTexts, *this)) {
      *words = packed.text();
    } else if (Ints* list = member_named(*key, kLists, *this)) {
      *list = packed.integers();
    } else if (*key == "room") {
      room = in_slot(packed, slots);
    } else {
      read_rare_field(*key, packed.json(), *this);
    }
  }
  size = members.empty() ? world : std::ssize(members);
  group_rank = members.empty() ? rank : std::ranges::find(members, rank) - members.begin();
  const auto* spelling = std::ranges::find(kSpellings, name, &Spelling::name);
  if (spelling == std::end(kSpellings) || group_rank == size ||
      std::ranges::any_of(members, [&](int64_t member) { return member < 0 || member >= world; })) {
    throw UsageError("no such call: " + excerpt(name));
  }
  op = spelling->op;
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
