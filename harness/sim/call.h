// Internal. One rank's part in a collective, or a send or receive, as the hub sees it.
#pragma once

#include <rankcheck/harness/data/arrays.h>

namespace rankcheck::harness {

enum class Op {
  kAllGather,
  kAllReduce,
  kReduceScatter,
  kAllToAll,
  kBroadcast,
  kReduce,
  kGather,
  kScatter,
  kBarrier,
  kNewGroup,
  kSend,
  kRecv,
};

struct Buffer {
  std::string dtype;
  Ints shape;
  Ints stride;   // empty if contiguous
  Array values;  // flattened; only for an input

  int64_t numel() const { return count_of(shape); }
};

struct Call {
  // `rank` is global. Throws if `message` is no call.
  Call(const Json& message, int rank, int world);

  // "all_gather(int64[1])".
  std::string text() const;

  int64_t id;
  int rank;
  Op op;
  bool tensor_form = false;  // one buffer in place of a list with one for each rank
  std::string group;         // tells groups with the same members apart
  Ints members;              // empty for all ranks
  int64_t size;              // of the group
  int64_t group_rank;
  int64_t root;  // a rank of the group; for send and recv, the other end, or -1 for any
  int64_t tag;
  std::string reduce;
  std::vector<Buffer> in;
  std::vector<Buffer> out;
  Ints in_splits;
  Ints out_splits;
  size_t record = 0;  // its place among the rank's calls
};

}  // namespace rankcheck::harness
