// Internal. One rank's part in a collective, or a send or receive, as the hub sees it.
#pragma once

#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/harness/data/packed.h>
#include <rankcheck/harness/sim/slots.h>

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
  kMonitoredBarrier,
  kNewGroup,
  kSplit,
  kSend,
  kRecv,
};

// Whose rules a call is held to.
enum class Backend { kGloo, kNccl };

// The code in torch that drives NCCL: ProcessGroupNCCL, or ProcessGroupNCCL2.
enum class Engine { kLegacy, kNccl2 };

// A device is this, or the number of a pretended GPU.
constexpr int64_t kCpuDevice = -1;

struct Buffer {
  std::string dtype;
  Ints shape;
  Ints stride;                    // empty if contiguous
  std::optional<int64_t> device;  // none if it is not known
  // Only for an input: its elements in row-major order. They lie in a slot, or the call holds them.
  ByteSpan bytes;

  int64_t numel() const { return count_of(shape); }
  // How many elements lie between its first and its last, both included.
  int64_t span() const;
  // With no gap and no overlap.
  bool is_dense() const;
  bool is_channels_last() const;
  // Its dimensions of more than one entry, from the widest stride to the narrowest.
  Ints memory_order() const;
};

using GroupKey = std::pair<std::string, Ints>;

struct Call {
  // Reads the next call of `packed`, a view of `held`. `rank` is global. Throws if there is none.
  Call(Unpacker& packed, std::shared_ptr<const reference::Bytes> held, int rank, int world,
       Slots& slots);

  // "all_gather(int64[1])".
  std::string text() const;
  // "rank 1 called all_gather(int64[1])", with the source line if that is known.
  std::string story() const;

  bool is_pair() const { return op == Op::kSend || op == Op::kRecv; }
  // It makes a communicator, which the host does without a kernel.
  bool makes_group() const { return op == Op::kNewGroup || op == Op::kSplit; }
  // Whether NCCL runs it on a communicator of its two ranks, and not on the group's.
  bool is_apart() const { return is_pair() && !batch && pairs_apart; }
  bool is_root() const { return root == group_rank; }
  GroupKey group_key() const { return {group, members}; }
  int64_t global_rank(int64_t in_group) const {
    return members.empty() ? in_group : members[in_group];
  }
  // The first input, or else the first output, or else null.
  const Buffer* first_buffer() const;
  template <typename Test>
  bool any_buffer(Test test) const {
    return std::ranges::any_of(in, test) || std::ranges::any_of(out, test);
  }
  // The number of elements for each rank, in a list of buffers or in one that is split.
  Ints sizes_in() const { return piece_sizes(in, in_splits); }
  Ints sizes_out() const { return piece_sizes(out, out_splits); }

  int64_t id = 0;
  int rank;
  Op op = Op::kBarrier;
  bool tensor_form = false;  // one buffer in place of a list with one for each rank
  std::string group;         // tells groups with the same members apart
  Ints members;              // empty for all ranks
  int64_t size = 0;          // of the group
  int64_t group_rank = 0;
  int64_t root = 0;  // a rank of the group; for send and recv, the other end, or -1 for any
  int64_t tag = 0;
  std::string reduce;
  double factor = 1;  // for premul_sum
  std::vector<Buffer> in;
  std::vector<Buffer> out;
  std::shared_ptr<const reference::Bytes> held;
  Ints in_splits;
  Ints out_splits;
  std::string where;                       // only when tracing
  std::optional<std::span<uint8_t>> room;  // for its outputs, if it came in a slot
  int64_t events = 0;                      // that a script's rank had told of before it

  Backend backend = Backend::kGloo;
  Engine engine = Engine::kLegacy;  // for a call on Gloo, the one that "nccl" would be
  // The subject chose Gloo for this group, so the call would be Gloo's on a cluster too.
  bool stays_on_gloo = false;
  bool is_sparse = false;
  Names coalesced;               // the dtypes of all the calls that were made as one
  std::optional<int64_t> batch;  // the same for the calls of one batch_isend_irecv
  Ints after;                    // the calls that the rank has waited for since its last
  bool is_second_wait = false;   // no new call, but a finished one that is waited for again
  bool is_eager = false;         // the group connects as it is made
  bool pairs_apart = true;       // its sends and receives run apart from it, unless in a batch
  bool only_queues = false;      // the host does not wait for it, even in its wait
  int64_t node = 0;
  std::optional<int64_t> bound;  // the group's GPU, numbered as those of the buffers are
  std::optional<int64_t> gpu;    // the one that it runs on, if that is known
  bool has_moved = false;        // the group's last call on this rank ran on another GPU
  bool is_misguessed = false;    // a barrier whose GPU is a guess, and is not the current one
  int64_t record = 0;            // its place among the rank's calls

 private:
  Ints piece_sizes(const std::vector<Buffer>& buffers, const Ints& splits) const;
};

}  // namespace rankcheck::harness
