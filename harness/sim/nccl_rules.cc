// What NCCL refuses, hangs on or silently gets wrong under torch's old engine, ProcessGroupNCCL.
// All of it is read from the sources named. docs/nccl.md has the same table, what real NCCL made of
// most rules, and what it allows beyond Gloo.
#include <rankcheck/harness/sim/rules.h>

namespace rankcheck::harness {
namespace {

bool is_not_dense(const Buffer& buffer) { return !buffer.is_dense(); }

bool has_checked_view(const Call& call) {
  if (!call.coalesced.empty() || call.is_pair() || call.op == Op::kScatter) return false;
  if (call.op == Op::kReduceScatter)
    return !call.tensor_form && std::ranges::any_of(call.out, is_irregular);
  if (call.op == Op::kGather || (call.op == Op::kAllGather && !call.tensor_form))
    return std::ranges::any_of(call.in, is_irregular);
  return call.any_buffer(is_irregular);
}

bool has_unchecked_view(const Call& call) {
  const bool is_unchecked = call.op == Op::kScatter ||
                            (call.op == Op::kReduceScatter && call.tensor_form) ||
                            (call.op == Op::kAllGather && !call.coalesced.empty());
  return is_unchecked && call.any_buffer(is_irregular);
}

bool is_bad_coalescing(const Call& call) {
  if (call.coalesced.empty()) return false;
  if (call.op != Op::kAllReduce) return !call.tensor_form;
  return call.any_buffer(is_not_dense) ||
         std::ranges::count(call.coalesced, call.coalesced[0]) < std::ssize(call.coalesced);
}

bool has_unknown_dtype(const Call& call) {
  return call.any_buffer([](const Buffer& each) {
    return !each.dtype.starts_with("float8") && (each.dtype == "int16" || !find_dtype(each.dtype));
  });
}

bool reduces_a_rare_float8(const Call& call) {
  return !call.reduce.empty() && call.any_buffer([](const Buffer& each) {
    return each.dtype.find("fnu") != std::string::npos;
  });
}

bool scales_integers(const Call& call) {
  const auto dtype =
      call.reduce == "premul_sum" ? find_dtype(call.in.at(0).dtype) : Dtype::kFloat32;
  return !dtype || !is_floating(*dtype);
}

bool has_wrong_count(const Call& call) {
  if (!call.tensor_form || call.op == Op::kAllToAll) return false;
  const bool gathers = call.op == Op::kAllGather;
  const Buffer& whole = gathers ? call.out.at(0) : call.in.at(0);
  const Buffer& part = gathers ? call.in.at(0) : call.out.at(0);
  return whole.dtype != part.dtype || whole.numel() != part.numel() * call.size;
}

bool is_list_gather(const Call& call) { return call.op == Op::kAllGather && !call.tensor_form; }

bool has_wrong_slots(const Call& call) {
  if (!is_list_gather(call)) return false;
  return std::ssize(call.out) != call.size ||
         (!all_like(call.out, call.out[0], call.size) &&
          call.out[call.group_rank].numel() != call.in.at(0).numel());
}

bool has_short_list(const Call& call) {
  if (call.op != Op::kAllToAll || call.tensor_form) return has_bad_splits(call);
  return std::ssize(call.in) != call.size || std::ssize(call.out) != call.size;
}

}  // namespace

const std::vector<Rule>& nccl_rules() {
  static const std::vector<Rule> rules = {
      {"A1", "A tensor must be on a GPU, not on the CPU, and must not be sparse.",
       "check_gpu_single_tensor in ProcessGroupNCCL.cpp",
       [](const Call& call) {
         return call.is_sparse ||
                call.any_buffer([](const Buffer& each) { return each.device == kCpuDevice; });
       }},
      {"A2", "A tensor in this call must be contiguous or channels-last.",
       "check_gpu_single_tensor in ProcessGroupNCCL.cpp", has_checked_view},
      {"A4", "This call takes a view for contiguous memory, and gives wrong data without an error.",
       "_reduce_scatter_base, scatter and the coalesced calls in ProcessGroupNCCL.cpp",
       has_unchecked_view, true},
      {"A5", "Data travels in memory order, so all tensors of a call need one memory format.",
       "allreduce_impl in ProcessGroupNCCL.cpp", nullptr, true},
      {"A6", "A tensor to send or receive must be dense, and lie alike at both ends.",
       "check_gpu_single_tensor in ProcessGroupNCCL.cpp",
       [](const Call& call) { return call.is_pair() && call.any_buffer(is_not_dense); }},
      {"A7",
       "all_reduce_coalesced takes dense tensors of one dtype, and all_gather_coalesced is "
       "missing.",
       "check_gpu_tensors_same_device and allgather_coalesced in ProcessGroupNCCL.cpp",
       is_bad_coalescing},
      {"A8", "The dtype must be a float, int8, uint8, int32, int64 or bool.",
       "ncclDataType in NCCLUtils.hpp", has_unknown_dtype},
      {"A9", "Of the float8 dtypes, only e4m3fn and e5m2 can be reduced.",
       "isUnsupportedFloat8 in ProcessGroupNCCL.cpp", reduces_a_rare_float8},
      {"A11", "There are no bitwise reductions.", "getNcclReduceOp in ProcessGroupNCCL.cpp",
       is_bitwise},
      {"A12", "Bools cannot be averaged.", "getNcclReduceOp in ProcessGroupNCCL.cpp",
       [](const Call& call) { return call.reduce == "avg" && call.in.at(0).dtype == "bool"; }},
      {"A14", "premul_sum needs floats of 16 bits or more.",
       "getNcclReduceOp in ProcessGroupNCCL.cpp", scales_integers},
      {"A15", "The whole tensor must have its part's dtype, and that many elements for each rank.",
       "_allgather_base and _reduce_scatter_base in ProcessGroupNCCL.cpp", has_wrong_count},
      {"A16",
       "all_gather needs a slot for each rank, and among uneven ones its own must fit its input.",
       "allgather in ProcessGroupNCCL.cpp", has_wrong_slots},
      {"A17", "all_gather does not compare its input with even slots, and may write past them.",
       "allgather in ProcessGroupNCCL.cpp",
       [](const Call& call) {
         return is_list_gather(call) && call.out[call.group_rank].numel() != call.in[0].numel();
       },
       true},
      {"A18", "all_to_all needs a tensor or a split for each rank, and splits must add up.",
       "alltoall and alltoall_base in ProcessGroupNCCL.cpp", has_short_list},
      {"A19", "The rank named must be in the group, and a root's list must fit the other argument.",
       "gather and scatter in ProcessGroupNCCL.cpp",
       [](const Call& call) { return has_bad_root(call) || has_bad_root_list(call); }},
      {"A20", "A group that was made with a device_id takes tensors on that GPU alone.",
       "initNCCLComm in ProcessGroupNCCL.cpp",
       [](const Call& call) {
         return call.first_buffer() != nullptr && is_off_its_gpu(call, *call.first_buffer());
       }},

      {"M1", "All members make the same collectives in the same order, with one count and dtype.",
       "NCCL's user guide, on collective operations"},
      {"M4", "A barrier is a sum of one float, so it can meet such an all_reduce and change it.",
       "barrier in ProcessGroupNCCL.cpp"},
      {"M5", "A group's first call holds the rank until every member has made one.",
       "initNCCLComm in ProcessGroupNCCL.cpp"},
      {"M6", "Each rank needs a GPU of its own.", "NCCL's user guide, on communicators"},
      {"M7", "A rank that alone moves to another GPU asks for a new communicator, and hangs.",
       "getKeyFromDevice in ProcessGroupNCCL.cpp", nullptr, true},
      {"M8",
       "A barrier that is a group's first call guesses its GPU from the rank; give it device_ids.",
       "guessDeviceId in ProcessGroupNCCL.cpp", [](const Call& call) { return call.is_misguessed; },
       true},
      {"M10", "Collectives on different groups must come in an order that all ranks share.",
       "NCCL's user guide, on using several communicators at once"},
      {"M12", "Every rank calls new_group, in the same order, even for groups that it is not in.",
       "new_group in distributed_c10d.py"},
      {"M13", "split_group, and with a device_id new_group too, waits for all ranks of the parent.",
       "_new_process_group_helper and split_group in distributed_c10d.py"},

      {"P1", "Tags are ignored: messages between two ranks meet in order.",
       "send and recv in ProcessGroupNCCL.cpp", nullptr, true},
      {"P2", "A receive must name its source.", "recvAnysource in ProcessGroupNCCL.cpp",
       [](const Call& call) { return call.op == Op::kRecv && call.root < 0; }},
      {"P3", "A send and its receive need one count and dtype.",
       "NCCL's user guide, on point-to-point functions"},
      {"P4", "A send or receive holds its stream until the other end runs.",
       "NCCL's user guide, on point-to-point functions"},
      {"P5", "Sends and receives between two ranks run one at a time; use batch_isend_irecv.",
       "pointToPoint and getKeySendRecv in ProcessGroupNCCL.cpp"},
      {"P6",
       "A batch, and with device_id any send or receive, queues behind all else on its group.",
       "pointToPoint in ProcessGroupNCCL.cpp"},
      {"P8", "If a batch is a group's first call, every member must take part.",
       "batch_isend_irecv in distributed_c10d.py"},
      {"P9", "Without device_id, a call in a batch does not meet one that is in none.",
       "pointToPoint in ProcessGroupNCCL.cpp"},
      {"P10", "A rank can send to itself only within one batch.", "NCCL's src/enqueue.cc",
       [](const Call& call) { return call.is_pair() && call.is_root() && !call.batch; }},

      {"W7", "monitored_barrier needs a group with a backend for the CPU.",
       "monitored_barrier in distributed_c10d.py",
       [](const Call& call) { return call.op == Op::kMonitoredBarrier; }},
  };
  return rules;
}

}  // namespace rankcheck::harness
