// Internal. A case of the kind `backend`: a sequence of calls, and what each must give.
#pragma once

#include <rankcheck/properties/shared/tensors/setting.h>

namespace rankcheck::properties {

enum class BackendOp {
  kAllReduce,
  kBroadcast,
  kAllGather,
  kAllGatherIntoTensor,
  kReduceScatter,
  kReduceScatterTensor,
  kAllToAll,
  kAllToAllSingle,
  kBarrier
};
// As torch.distributed names them.
const harness::Names& backend_ops();

struct BackendCall {
  BackendOp op = BackendOp::kAllReduce;
  // One rank's chunk has `length` rows of `shape`.
  int64_t length = 1;
  harness::Ints shape;
  Dtype dtype = Dtype::kFloat32;
  std::string reduce = "sum";  // only where the op reduces
  int64_t root = 0;            // a member; the one that broadcasts, or that comes late to a barrier
  bool uneven = false;         // only for all_to_all_single: chunks have up to `length` rows
  bool is_async = false;       // waited for only after the last call

  const std::string& name() const { return backend_ops()[static_cast<int>(op)]; }
  bool reduces() const {
    return op == BackendOp::kAllReduce || op == BackendOp::kReduceScatter ||
           op == BackendOp::kReduceScatterTensor;
  }
  bool has_root() const { return op == BackendOp::kBroadcast || op == BackendOp::kBarrier; }
  // Empty unless it reduces.
  std::string reduction() const { return reduces() ? reduce : ""; }
  harness::Ints chunk_shape() const;
};

// One member's buffers in one call. An op that works in place has only outputs.
struct Buffers {
  Arrays inputs;
  Arrays outputs;  // as they are before the call
  Arrays due;      // and after it
  Arrays reduced;  // what each member adds to due[0], where the op reduces
  harness::Ints input_splits;
  harness::Ints output_splits;
};

struct BackendCase {
  Setting setting;
  std::vector<BackendCall> calls;

  static BackendCase read(const harness::Json& data);
  harness::Json write() const;
  std::string describe() const;

  // For each member.
  std::vector<Buffers> buffers(size_t call) const;
  harness::Job job() const;

  // For shared/tensors/fields.h.
  void follow(const harness::Ints& kept, int64_t before);
  harness::Ints largest_input() const { return calls[0].chunk_shape(); }
  int64_t dims() const { return std::ssize(calls[0].shape) + 1; }
};

}  // namespace rankcheck::properties
