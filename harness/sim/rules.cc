#include <fmt/format.h>
#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/harness/sim/rules.h>
#include <rankcheck/reference/array_collectives.h>
#include <rankcheck/reference/array_gather.h>

#include <cmath>
#include <numeric>

namespace rankcheck::harness {
namespace {

bool all_like(const std::vector<Buffer>& list, const Buffer& model, int64_t count) {
  return std::ssize(list) == count && std::ranges::all_of(list, [&](const Buffer& each) {
           return each.dtype == model.dtype && each.shape == model.shape;
         });
}

// Whether `whole` is `count` of `part`, joined along the first dimension.
bool is_joined(const Buffer& whole, const Buffer& part, int64_t count) {
  Ints shape = part.shape;
  if (!shape.empty()) shape[0] *= count;
  return whole.dtype == part.dtype && whole.shape == shape;
}

bool splits_fit(const Buffer& buffer, const Ints& splits, int64_t size) {
  if (splits.empty()) return buffer.shape[0] % size == 0;
  return std::ssize(splits) == size && std::reduce(splits.begin(), splits.end()) == buffer.shape[0];
}

// The number of elements for each rank, in a list of buffers or in one that is split.
Ints piece_sizes(const Call& call, const std::vector<Buffer>& buffers, const Ints& splits) {
  Ints sizes;
  for (int64_t rank = 0; rank < call.size; ++rank) {
    if (!call.tensor_form) {
      sizes.push_back(buffers[rank].numel());
    } else if (splits.empty() || buffers[0].numel() == 0) {
      sizes.push_back(buffers[0].numel() / call.size);
    } else {
      sizes.push_back(buffers[0].numel() / buffers[0].shape[0] * splits[rank]);
    }
  }
  return sizes;
}

Arrays input_pieces(const Call& call) {
  if (call.tensor_form) {
    return call.in[0].values.split(piece_sizes(call, call.in, call.in_splits));
  }
  Arrays pieces;
  for (const Buffer& buffer : call.in) pieces.push_back(buffer.values);
  return pieces;
}

const Buffer* first_buffer(const Call& call) {
  if (!call.in.empty()) return call.in.data();
  return call.out.empty() ? nullptr : call.out.data();
}

// Gloo adds bools as bytes.
Array reduced(Arrays parts, const std::string& op) {
  for (Array& part : parts) {
    if (part.dtype() == Dtype::kBool) part = part.viewed(Dtype::kUint8, part.shape());
  }
  return reference::reduce(parts, op);
}

bool has_nan(const Array& array) {
  return std::ranges::any_of(array.reals(), [](double value) { return std::isnan(value); });
}

std::string layout_sort(const Buffer& buffer) {
  if (buffer.stride.empty()) return "contiguous";
  Ints strides;
  int64_t span = 1;
  for (size_t dim = 0; dim < buffer.shape.size(); ++dim) {
    if (buffer.shape[dim] > 1) strides.push_back(buffer.stride.at(dim));
    span += (buffer.shape[dim] - 1) * buffer.stride.at(dim);
  }
  if (span < buffer.numel()) return "expanded";
  std::string spacing = span == buffer.numel() ? "dense" : "gapped";
  if (std::ranges::is_sorted(strides, std::greater())) return spacing;
  return spacing +
         (buffer.shape.size() == 4 && buffer.stride[1] == 1 ? " channels-last" : " permuted");
}

Mismatch differ(Mismatch::Sort sort, std::string_view what, const Call& a, const Call& b) {
  return {sort, fmt::format("ranks called {}\nrank {} called {} and rank {} called {}", what,
                            a.rank, a.text(), b.rank, b.text())};
}

}  // namespace

std::string unmodelled(const Call& call) {
  for (const auto* list : {&call.in, &call.out}) {
    for (const Buffer& buffer : *list) {
      if (!find_dtype(buffer.dtype)) return "a tensor of " + buffer.dtype;
      if (call.tensor_form && buffer.shape.empty()) return "a tensor form with no dimensions";
    }
  }
  if (call.reduce.empty() || call.in.empty()) return "";
  if (!contains(reference::reduce_ops(), call.reduce)) {
    return "the reduce op " + call.reduce;
  }
  for (const Buffer& buffer : call.in) {
    const bool picks = call.reduce == "max" || call.reduce == "min";
    if (picks && has_nan(buffer.values)) return call.reduce + " of a NaN";
  }
  const bool uneven_list =
      !call.tensor_form && call.op == Op::kReduceScatter &&
      (std::ssize(call.in) != call.size || !all_like(call.out, call.in[call.group_rank], 1));
  const bool odd_shapes = call.tensor_form && !is_joined(call.in[0], call.out.at(0), call.size);
  return uneven_list || odd_shapes ? "reduce_scatter into an output unlike the rank's chunk" : "";
}

std::string refusal(const Call& call) {
  const Buffer* first = first_buffer(call);
  if (first == nullptr) {
    return call.op == Op::kBarrier || call.op == Op::kNewGroup ? "" : "no tensor was passed";
  }
  const bool is_pair = call.op == Op::kSend || call.op == Op::kRecv;
  if (call.root >= call.size || call.root < (call.op == Op::kRecv ? -1 : 0)) {
    return "the rank named is not in the group";
  }
  if (first->dtype == "int16" && !is_pair && call.op != Op::kGather && call.op != Op::kScatter &&
      call.op != Op::kAllGather) {
    return "Gloo does not support int16";
  }
  if (call.reduce == "avg" && !is_floating(dtype_named(first->dtype))) {
    return "avg needs a floating-point tensor";
  }
  const bool is_root = call.root == call.group_rank;
  switch (call.op) {
    case Op::kAllGather:
      if (call.tensor_form ? is_joined(call.out.at(0), *first, call.size)
                           : all_like(call.out, *first, call.size)) {
        return "";
      }
      return "the output must hold one tensor of the input's shape and dtype for each rank, in a "
             "list or joined along dimension 0";
    case Op::kAllToAll:
      if (!call.tensor_form) {
        return all_like(call.in, *first, call.size) && all_like(call.out, *first, call.size)
                   ? ""
                   : "both lists must hold one tensor for each rank, all of one shape and dtype";
      }
      if (!first->stride.empty() || !call.out.at(0).stride.empty())
        return "tensors must be contiguous";
      if (first->dtype != call.out[0].dtype) return "the input and the output must have one dtype";
      return splits_fit(*first, call.in_splits, call.size) &&
                     splits_fit(call.out[0], call.out_splits, call.size)
                 ? ""
                 : "the splits must divide dimension 0 among the ranks";
    case Op::kGather:
      return !is_root || all_like(call.out, *first, call.size)
                 ? ""
                 : "the root's list must hold one tensor like the input for each rank";
    case Op::kScatter:
      return !is_root || all_like(call.in, call.out.at(0), call.size)
                 ? ""
                 : "the root's list must hold one tensor like the output for each rank";
    default:
      return is_pair && !first->stride.empty() ? "tensors must be contiguous" : "";
  }
}

std::optional<Mismatch> mismatch(const Call& a, const Call& b) {
  const bool is_pair = a.op == Op::kSend;
  if (!is_pair && a.op != b.op) return differ(Mismatch::kOp, "different collectives", a, b);
  if (!is_pair && a.root != b.root) return differ(Mismatch::kRoot, "with different roots", a, b);
  if (a.reduce != b.reduce) return differ(Mismatch::kReduce, "with different reduce ops", a, b);
  const Buffer* x = first_buffer(a);
  const Buffer* y = first_buffer(b);
  if (x == nullptr || y == nullptr) return std::nullopt;
  if (x->dtype != y->dtype) return differ(Mismatch::kDtype, "with different dtypes", a, b);
  bool same_size = a.op == Op::kAllToAll || x->numel() == y->numel();
  if (a.op == Op::kReduceScatter) same_size = piece_sizes(a, a.in, {}) == piece_sizes(b, b.in, {});
  if (!same_size) return differ(Mismatch::kSize, "with different sizes", a, b);
  return std::nullopt;
}

std::optional<Mismatch> mismatch(const std::vector<Call>& calls) {
  for (const Call& call : calls) {
    if (auto found = mismatch(calls[0], call)) return found;
  }
  if (calls[0].op != Op::kAllToAll) return std::nullopt;
  std::vector<Ints> sent;
  for (const Call& call : calls) sent.push_back(piece_sizes(call, call.in, call.in_splits));
  for (const Call& to : calls) {
    const Ints expected = piece_sizes(to, to.out, to.out_splits);
    for (const Call& from : calls) {
      const int64_t count = sent[from.group_rank][to.group_rank];
      if (count == expected[from.group_rank]) continue;
      return Mismatch{Mismatch::kSize,
                      fmt::format("ranks called with different sizes\nin {}, rank {} sends {} "
                                  "to rank {}, which expects {}",
                                  from.text(), from.rank, counted(count, "element"), to.rank,
                                  expected[from.group_rank])};
    }
  }
  return std::nullopt;
}

Arrays results(const std::vector<Call>& calls) {
  const Call& first = calls[0];
  Arrays inputs;
  for (const Call& call : calls) inputs.push_back(call.in.empty() ? Array() : call.in[0].values);
  Arrays outputs(calls.size());
  switch (first.op) {
    case Op::kAllGather:
      std::ranges::fill(outputs, reference::gather(inputs));
      break;
    case Op::kAllReduce:
      std::ranges::fill(outputs, reduced(inputs, first.reduce));
      break;
    case Op::kGather:
      outputs[first.root] = reference::gather(inputs);
      break;
    case Op::kScatter:
      outputs = input_pieces(calls[first.root]);
      break;
    case Op::kReduce:
      outputs = inputs;
      outputs[first.root] = reduced(inputs, first.reduce);
      break;
    case Op::kBroadcast:
      std::ranges::fill(outputs, inputs[first.root]);
      outputs[first.root] = Array();
      break;
    case Op::kReduceScatter:
    case Op::kAllToAll: {
      std::vector<Arrays> arriving(calls.size());
      for (const Call& call : calls) {
        const Arrays pieces = input_pieces(call);
        for (size_t rank = 0; rank < calls.size(); ++rank) arriving[rank].push_back(pieces[rank]);
      }
      for (size_t rank = 0; rank < calls.size(); ++rank) {
        outputs[rank] = first.op == Op::kAllToAll ? reference::gather(arriving[rank])
                                                  : reduced(arriving[rank], first.reduce);
      }
      break;
    }
    default:
      break;
  }
  return outputs;
}

std::set<std::string> backend_decides(const std::vector<Call>& calls) {
  std::set<std::string> sorts;
  if (calls.size() < 2) return sorts;
  const Call& first = calls[0];
  // Gloo leaves partial sums in the tensors of ranks other than the root.
  if (first.op == Op::kReduce) sorts.insert("reduce");
  for (const auto side : {&Call::in, &Call::out}) {
    std::set<std::string> layouts;
    for (const Call& call : calls) {
      for (const Buffer& buffer : call.*side) {
        if (buffer.numel() >= 4) layouts.insert(layout_sort(buffer));
      }
    }
    for (const std::string& layout : layouts) {
      if (layout == "contiguous") continue;
      sorts.insert(fmt::format("{} {} {} {} {}", static_cast<int>(first.op), first.tensor_form,
                               side == &Call::in ? "in" : "out", layout,
                               layouts.size() > 1 ? "mixed" : "alike"));
    }
  }
  return sorts;
}

}  // namespace rankcheck::harness
