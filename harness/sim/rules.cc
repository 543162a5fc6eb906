#include <fmt/format.h>
#include <rankcheck/harness/sim/rules.h>

#include <cmath>
#include <numeric>

namespace rankcheck::harness {
namespace {

bool splits_fit(const Buffer& buffer, const Ints& splits, int64_t size) {
  if (buffer.shape.empty()) return false;
  if (splits.empty()) return buffer.shape[0] % size == 0;
  return std::ssize(splits) == size && std::ranges::min(splits) >= 0 &&
         std::reduce(splits.begin(), splits.end()) == buffer.shape[0];
}

bool has_nan(const Buffer& buffer) {
  const auto dtype = find_dtype(buffer.dtype);
  if (!dtype || !is_floating(*dtype)) return false;
  const Array values(*dtype, {buffer.numel()}, {buffer.bytes.begin(), buffer.bytes.end()});
  return std::ranges::any_of(values.reals(), [](double x) { return std::isnan(x); });
}

constexpr std::string_view kOfNccl2 = "nccl2/";

const std::vector<Rule>& rules_for(const Call& call) {
  if (call.backend == Backend::kGloo) return gloo_rules();
  return call.engine == Engine::kLegacy ? nccl_rules() : nccl2_rules();
}

std::string under_nccl(const Call& call, const char* rule) {
  return call.backend == Backend::kNccl ? rule_key(call, rule) : "";
}

Mismatch differ(Mismatch::Sort sort, std::string_view what, const Call& a, const Call& b,
                const char* rule = nullptr) {
  const char* usual = a.is_pair() ? "P3" : "M1";
  return {sort,
          fmt::format("ranks called {}\nrank {} called {} and rank {} called {}", what, a.rank,
                      a.text(), b.rank, b.text()),
          under_nccl(a, rule != nullptr ? rule : usual)};
}

bool is_like_a_barrier(const Call& call) {
  return call.op == Op::kBarrier || (call.op == Op::kAllReduce && call.reduce == "sum" &&
                                     call.in[0].dtype == "float32" && call.in[0].numel() == 1);
}

bool sizes_fit(const Call& a, const Call& b) {
  const int64_t first = a.first_buffer()->numel();
  const int64_t second = b.first_buffer()->numel();
  switch (a.op) {
    case Op::kAllToAll:
      return true;
    case Op::kReduceScatter:
      return a.sizes_in() == b.sizes_in();
    case Op::kAllGather: {
      const auto is_even = [](const Call& call) {
        return call.tensor_form || all_like(call.out, call.out[0], call.size);
      };
      return is_even(a) && is_even(b) ? first == second : a.sizes_out() == b.sizes_out();
    }
    case Op::kSend:
      // Gloo fills the start of a larger buffer.
      return a.backend == Backend::kGloo ? first <= second : first == second;
    default:
      return first == second;
  }
}

std::optional<Mismatch> exchange_mismatch(const std::vector<Call>& calls) {
  std::vector<Ints> sent;
  for (const Call& call : calls) sent.push_back(call.sizes_in());
  for (const Call& to : calls) {
    const Ints expected = to.sizes_out();
    for (const Call& from : calls) {
      const int64_t count = sent[from.group_rank][to.group_rank];
      if (count == expected[from.group_rank]) continue;
      return Mismatch{Mismatch::kSize,
                      fmt::format("ranks called with different sizes\nin {}, rank {} sends {} "
                                  "to rank {}, which expects {}",
                                  from.text(), from.rank, counted(count, "element"), to.rank,
                                  expected[from.group_rank]),
                      under_nccl(from, "M1")};
    }
  }
  return std::nullopt;
}

std::optional<Mismatch> shared_gpu(const std::vector<Call>& calls) {
  std::map<std::pair<int64_t, int64_t>, const Call*> users;
  for (const Call& call : calls) {
    if (!call.gpu || call.backend != Backend::kNccl) continue;
    const Call& first = *users.emplace(std::pair(call.node, *call.gpu), &call).first->second;
    if (first.rank == call.rank) continue;
    return Mismatch{
        Mismatch::kDevice,
        fmt::format("two ranks use one GPU\nrank {} and rank {} both called {} on cuda:{}",
                    first.rank, call.rank, call.text(), *call.gpu),
        rule_key(call, "M6")};
  }
  return std::nullopt;
}

// Whether the buffers that travel as they lie in memory do not all lie alike.
bool mixes_memory_formats(const std::vector<Call>& calls) {
  const Call& first = calls[0];
  const bool is_copied =
      first.op == Op::kAllGather && !first.tensor_form && first.engine == Engine::kLegacy;
  if (first.is_pair() || is_copied) return false;
  std::set<bool> formats;
  for (const Call& call : calls) {
    for (const auto* side : {&call.in, &call.out}) {
      for (const Buffer& buffer : *side) {
        if (buffer.numel() > 1) formats.insert(buffer.is_channels_last());
      }
    }
  }
  return formats.size() > 1;
}

}  // namespace

bool all_like(const std::vector<Buffer>& list, const Buffer& model, int64_t count) {
  return std::ssize(list) == count && std::ranges::all_of(list, [&](const Buffer& each) {
           return each.dtype == model.dtype && each.shape == model.shape;
         });
}

bool has_bad_root(const Call& call) {
  return call.root >= call.size || call.root < (call.op == Op::kRecv ? -1 : 0);
}

bool has_bad_root_list(const Call& call) {
  if (call.op != Op::kGather && call.op != Op::kScatter) return false;
  const auto& list = call.op == Op::kGather ? call.out : call.in;
  const auto& other = call.op == Op::kGather ? call.in : call.out;
  return call.is_root() ? !all_like(list, other.at(0), call.size) : !list.empty();
}

bool has_bad_splits(const Call& call) {
  return call.op == Op::kAllToAll && call.tensor_form &&
         !(call.in.at(0).dtype == call.out.at(0).dtype &&
           splits_fit(call.in[0], call.in_splits, call.size) &&
           splits_fit(call.out[0], call.out_splits, call.size));
}

bool is_bitwise(const Call& call) { return call.reduce.starts_with('b'); }

bool is_irregular(const Buffer& buffer) {
  return !buffer.stride.empty() && !buffer.is_channels_last();
}

bool is_off_its_gpu(const Call& call, const Buffer& buffer) {
  return call.bound && buffer.device && buffer.device != call.bound;
}

std::string rule_key(const Call& call, std::string_view id) {
  const bool is_new = call.backend == Backend::kNccl && call.engine == Engine::kNccl2;
  return fmt::format("{}{}", is_new ? kOfNccl2 : "", id);
}

const Rule& rule_named(std::string_view key) {
  const bool is_new = key.starts_with(kOfNccl2);
  const std::string_view id = key.substr(is_new ? kOfNccl2.size() : 0);
  const auto& rules = is_new ? nccl2_rules() : id.starts_with('G') ? gloo_rules() : nccl_rules();
  return rules.at(std::ranges::find(rules, id, &Rule::id) - rules.begin());
}

std::string cite(const Rule& rule) {
  return fmt::format("NCCL's rule {}: {}\nIt is from {}. Your code was not run on GPUs.", rule.id,
                     rule.text, rule.source);
}

const Rule* refusal(const Call& call) {
  for (const Rule& rule : rules_for(call)) {
    if (!rule.only_warns && rule.is_broken_by != nullptr && rule.is_broken_by(call)) return &rule;
  }
  return nullptr;
}

std::string unmodelled(const Call& call) {
  if (call.reduce.empty()) return "";
  if (!find_dtype(call.in.at(0).dtype)) return "a reduction of " + call.in[0].dtype;
  if ((call.reduce == "max" || call.reduce == "min") && std::ranges::any_of(call.in, has_nan))
    return call.reduce + " of a NaN";
  const bool is_odd =
      call.op == Op::kReduceScatter && !call.tensor_form &&
      (std::ssize(call.in) != call.size || call.out.at(0).dtype != call.in[call.group_rank].dtype ||
       call.out[0].numel() != call.in[call.group_rank].numel());
  return is_odd ? "reduce_scatter into an output unlike the rank's chunk" : "";
}

std::optional<Mismatch> mismatch(const Call& a, const Call& b) {
  if (!a.is_pair() && a.op != b.op) {
    const char* rule = a.op == Op::kSplit || b.op == Op::kSplit       ? "M13"
                       : is_like_a_barrier(a) && is_like_a_barrier(b) ? "M4"
                                                                      : nullptr;
    return differ(Mismatch::kOp, "different collectives", a, b, rule);
  }
  if (!a.is_pair() && a.root != b.root)
    return differ(Mismatch::kRoot, "with different roots", a, b);
  if (a.reduce != b.reduce) return differ(Mismatch::kReduce, "with different reduce ops", a, b);
  const Buffer* x = a.first_buffer();
  const Buffer* y = b.first_buffer();
  if (x == nullptr || y == nullptr) return std::nullopt;
  if (x->dtype != y->dtype) return differ(Mismatch::kDtype, "with different dtypes", a, b);
  if (!sizes_fit(a, b)) return differ(Mismatch::kSize, "with different sizes", a, b);
  const auto is_reordered = [](const Buffer* buffer) { return !buffer->stride.empty(); };
  if (a.is_pair() && (is_reordered(x) || is_reordered(y)) &&
      (x->shape != y->shape || x->memory_order() != y->memory_order()))
    return differ(Mismatch::kLayout, "with different layouts", a, b, "A6");
  return std::nullopt;
}

std::optional<Mismatch> mismatch(const std::vector<Call>& calls) {
  for (size_t other = 1; other < calls.size(); ++other) {
    if (auto found = mismatch(calls[0], calls[other])) return found;
  }
  if (auto found = shared_gpu(calls)) return found;
  return calls[0].op == Op::kAllToAll ? exchange_mismatch(calls) : std::nullopt;
}

void note_cautions(const std::vector<Call>& calls, Cautions& cautions) {
  const Call& first = calls[0];
  if (first.backend != Backend::kNccl) return;
  const auto note = [&](std::string_view rule, const Call& call) {
    std::string key = rule_key(first, rule);
    if (!cautions.contains(key)) cautions.emplace(std::move(key), call.story());
  };
  for (const Rule& rule : rules_for(first)) {
    if (!rule.only_warns || rule.is_broken_by == nullptr) continue;
    const auto found = std::ranges::find_if(calls, rule.is_broken_by);
    if (found != calls.end()) note(rule.id, *found);
  }
  if (calls.size() < 2) return;
  if (mixes_memory_formats(calls)) note("A5", first);
  const auto moved = std::ranges::find_if(calls, &Call::has_moved);
  const auto stayed = [](const Call& call) { return call.gpu && !call.has_moved; };
  if (moved != calls.end() && std::ranges::any_of(calls, stayed)) note("M7", *moved);
  if (first.is_pair() && first.tag != calls[1].tag) note("P1", calls[1]);
}

}  // namespace rankcheck::harness
