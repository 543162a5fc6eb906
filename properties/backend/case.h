// Internal. A case of the kind `backend`: a sequence of calls, and what each must give.
#pragma once

#include <rankcheck/properties/shared/tensors/setting.h>

namespace rankcheck::properties {

// As torch.distributed names them.
const harness::Names& backend_ops();

struct BackendCall {
  std::string op = "all_reduce";
  // One rank's chunk has `length` rows of `shape`.
  int64_t length = 1;
  harness::Ints shape;
  std::string dtype = "float32";
  std::string reduce;     // only where the op reduces
  int64_t root = 0;       // a member; only for broadcast
  bool uneven = false;    // only for all_to_all_single: chunks have up to `length` rows
  bool is_async = false;  // waited for only after the last call

  bool reduces() const { return op == "all_reduce" || op.starts_with("reduce_scatter"); }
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

  // For each member.
  std::vector<Buffers> buffers(size_t call) const;
  harness::Job job() const;
};

}  // namespace rankcheck::properties
