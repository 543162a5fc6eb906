#include <fmt/format.h>
#include <rankcheck/harness/sim/outputs.h>
#include <rankcheck/harness/sim/rules.h>
#include <rankcheck/reference/array_collectives.h>

#include <cstring>
#include <numeric>

namespace rankcheck::harness {
namespace {

using Piece = std::span<const uint8_t>;
using Pieces = std::vector<Piece>;

// A reduction goes through this many bytes at a time, so that all its passes stay in the cache.
constexpr size_t kChunkBytes = 32768;

// A piece for each rank.
Pieces input_pieces(const Call& call) {
  Pieces pieces;
  if (!call.tensor_form) {
    for (const Buffer& buffer : call.in) pieces.push_back(buffer.bytes);
    return pieces;
  }
  Piece rest = call.in[0].bytes;
  const size_t width = rest.size() / std::max<int64_t>(1, call.in[0].numel());
  for (const int64_t size : call.sizes_in()) {
    pieces.push_back(rest.first(width * size));
    rest = rest.subspan(width * size);
  }
  return pieces;
}

// Where a call's outputs go. A slot takes no more than the rank's buffers hold.
class Outlet {
 public:
  explicit Outlet(const Call& call) : room_(call.room) {}

  void add(Piece piece) {
    is_used_ = true;
    if (!room_) {
      bytes_.insert(bytes_.end(), piece.begin(), piece.end());
      return;
    }
    piece = piece.first(std::min(piece.size(), room_->size() - length_));
    std::ranges::copy(piece, room_->data() + length_);
    length_ += piece.size();
  }
  void join(const Pieces& pieces) {
    size_t size = 0;
    for (const Piece piece : pieces) size += piece.size();
    if (!room_) bytes_.reserve(size);
    for (const Piece piece : pieces) add(piece);
  }
  Json result() && {
    Json result = Json::object();
    if (is_used_ && room_) result.emplace("length", length_);
    if (is_used_ && !room_) result.emplace("bytes", Json::binary(std::move(bytes_)));
    return result;
  }

 private:
  std::optional<std::span<uint8_t>> room_;
  size_t length_ = 0;
  reference::Bytes bytes_;
  bool is_used_ = false;
};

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

// Sums of float32 are most of a script's bytes, so their whole chunks are added four at a time. The
// bits are those that `reduced` gives. Returns false for any other reduction.
bool add_floats(const Pieces& pieces, size_t start, const std::vector<Call>& calls,
                std::span<uint8_t, kChunkBytes> into) {
  using Four [[gnu::vector_size(16)]] = float;
  const Call& first = calls[0];
  const bool is_scaled =
      first.backend == Backend::kNccl && (first.reduce == "avg" || first.reduce == "premul_sum");
  if (first.in[0].dtype != "float32" || !(is_scaled || first.reduce == "sum")) return false;
  for (size_t rank = 0; rank < pieces.size(); ++rank) {
    const auto factor = static_cast<float>(
        first.reduce == "avg" ? 1 / static_cast<double>(pieces.size()) : calls[rank].factor);
    const uint8_t* from = pieces[rank].data() + start;
    for (size_t at = 0; at < kChunkBytes; at += sizeof(Four)) {
      Four part;
      Four sum;
      std::memcpy(&part, from + at, sizeof part);
      std::memcpy(&sum, into.data() + at, sizeof sum);
      if (is_scaled) part *= factor;
      sum = rank == 0 ? part : sum + part;
      std::memcpy(into.data() + at, &sum, sizeof sum);
    }
  }
  return true;
}

void reduce_into(std::span<Outlet> outlets, const Pieces& pieces, const std::vector<Call>& calls) {
  const Dtype dtype = find_dtype(calls[0].in[0].dtype).value_or(Dtype::kUint8);
  const size_t size = pieces[0].size();
  thread_local std::array<uint8_t, kChunkBytes> sums;
  for (size_t start = 0; start == 0 || start < size; start += kChunkBytes) {
    const size_t length = std::min(kChunkBytes, size - start);
    if (length == kChunkBytes && add_floats(pieces, start, calls, sums)) {
      for (Outlet& outlet : outlets) outlet.add(sums);
      continue;
    }
    Arrays parts;
    for (const Piece piece : pieces) {
      const uint8_t* first = piece.data() + start;
      parts.emplace_back(dtype, Ints{static_cast<int64_t>(length) / size_of(dtype)},
                         reference::Bytes(first, first + length));
    }
    const Array chunk = reduced(std::move(parts), calls);
    for (Outlet& outlet : outlets) outlet.add(chunk.bytes());
  }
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

std::vector<Json> results_of(const std::vector<Call>& calls) {
  const Call& first = calls[0];
  const auto root = static_cast<size_t>(first.root);
  Pieces inputs;
  for (const Call& call : calls) inputs.push_back(call.in.empty() ? Piece() : call.in[0].bytes);
  std::vector<Outlet> outlets(calls.begin(), calls.end());
  std::vector<Pieces> arriving(calls.size());
  for (const Call& call : calls) {
    const bool is_split = first.op == Op::kReduceScatter || first.op == Op::kAllToAll ||
                          (first.op == Op::kScatter && call.is_root());
    for (size_t rank = 0; const Piece piece : is_split ? input_pieces(call) : Pieces())
      arriving.at(rank++).push_back(piece);
  }
  if (first.op == Op::kAllReduce) reduce_into(outlets, inputs, calls);
  std::vector<Json> results;
  for (size_t rank = 0; rank < calls.size(); ++rank) {
    Outlet& outlet = outlets[rank];
    if (first.op == Op::kAllGather || (first.op == Op::kGather && rank == root)) {
      outlet.join(inputs);
    } else if (first.op == Op::kAllToAll || first.op == Op::kScatter) {
      outlet.join(arriving[rank]);
    } else if (first.op == Op::kReduceScatter) {
      reduce_into({&outlet, 1}, arriving[rank], calls);
    } else if (first.op == Op::kReduce) {
      rank == root ? reduce_into({&outlet, 1}, inputs, calls) : outlet.add(inputs[rank]);
    } else if (first.op == Op::kBroadcast && rank != root) {
      outlet.add(inputs[root]);
    } else if (calls[rank].op == Op::kRecv) {
      outlet.add(inputs[0]);
    }
    results.push_back(std::move(outlet).result());
  }
  return results;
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
