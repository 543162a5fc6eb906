#include <fmt/format.h>
#include <rankcheck/harness/sim/outputs.h>
#include <rankcheck/harness/sim/rules.h>
#include <rankcheck/reference/array_collectives.h>
#include <rankcheck/reference/array_gather.h>

namespace rankcheck::harness {
namespace {

Arrays input_pieces(const Call& call) {
  if (call.tensor_form) return call.in[0].values.split(call.sizes_in());
  Arrays pieces;
  for (const Buffer& buffer : call.in) pieces.push_back(buffer.values);
  return pieces;
}

Array reduced_bitwise(const Arrays& parts, const std::string& op) {
  reference::Bytes bytes = parts[0].bytes();
  for (size_t rank = 1; rank < parts.size(); ++rank) {
    std::ranges::transform(bytes, parts[rank].bytes(), bytes.begin(), [&](uint8_t a, uint8_t b) {
      return static_cast<uint8_t>(op == "band" ? a & b : op == "bor" ? a | b : a ^ b);
    });
  }
  return {parts[0].dtype(), parts[0].shape(), std::move(bytes)};
}

// The factor is rounded to the dtype first, as on NCCL.
Array premultiplied(const Array& part, double factor) {
  const double rounded = Array::of_reals(part.dtype(), {1}, {factor}).reals()[0];
  std::vector<double> values = part.reals();
  for (double& value : values) value *= rounded;
  return Array::of_reals(part.dtype(), part.shape(), values);
}

Array reduced(Arrays parts, const std::vector<Call>& calls) {
  std::string op = calls[0].reduce;
  if (is_bitwise(calls[0])) return reduced_bitwise(parts, op);
  const Dtype dtype = parts[0].dtype();
  const bool is_nccl = calls[0].backend == Backend::kNccl;
  const int64_t world = std::ssize(parts);
  if (dtype == Dtype::kBool) {
    // Gloo adds bools as bytes, and NCCL keeps them 0 or 1.
    for (Array& part : parts) part = part.viewed(Dtype::kUint8, part.shape());
    if (is_nccl && op == "sum") op = "max";
  } else if (is_nccl && op == "avg" && !is_floating(dtype)) {
    std::vector<int64_t> sums = reference::reduce(parts, "sum").wholes();
    for (int64_t& sum : sums) sum /= world;
    return Array::of_wholes(dtype, parts[0].shape(), sums);
  } else if (is_nccl && (op == "avg" || op == "premul_sum")) {
    for (int64_t rank = 0; rank < world; ++rank) {
      parts[rank] = premultiplied(
          parts[rank], op == "avg" ? 1 / static_cast<double>(world) : calls[rank].factor);
    }
    op = "sum";
  }
  return reference::reduce(parts, op);
}

std::string layout_sort(const Buffer& buffer) {
  if (buffer.stride.empty()) return "contiguous";
  if (buffer.span() < buffer.numel()) return "expanded";
  std::string spacing = buffer.span() == buffer.numel() ? "dense" : "gapped";
  if (std::ranges::is_sorted(buffer.memory_order())) return spacing;
  return spacing +
         (buffer.shape.size() == 4 && buffer.stride[1] == 1 ? " channels-last" : " permuted");
}

}  // namespace

Arrays outputs_of(const std::vector<Call>& calls) {
  const Call& first = calls[0];
  Arrays inputs;
  for (const Call& call : calls) inputs.push_back(call.in.empty() ? Array() : call.in[0].values);
  Arrays outputs(calls.size());
  switch (first.op) {
    case Op::kAllGather:
      std::ranges::fill(outputs, reference::gather(inputs));
      break;
    case Op::kAllReduce:
      std::ranges::fill(outputs, reduced(inputs, calls));
      break;
    case Op::kSend:
      outputs[1] = inputs[0];
      break;
    case Op::kGather:
      outputs[first.root] = reference::gather(inputs);
      break;
    case Op::kScatter:
      outputs = input_pieces(calls[first.root]);
      break;
    case Op::kReduce:
      outputs = inputs;
      outputs[first.root] = reduced(inputs, calls);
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
                                                  : reduced(arriving[rank], calls);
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
  if (calls.size() < 2 || calls[0].backend != Backend::kGloo) return sorts;
  const Call& first = calls[0];
  if (first.is_pair()) {
    if (calls[1].root < 0 && first.size > 2) sorts.insert("recv from any");
    return sorts;
  }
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
