// NCCL's rules under torch's new engine, ProcessGroupNCCL2, whose files are in
// torch/csrc/distributed/c10d/nccl2/. A rule has the id of its counterpart in nccl_rules.cc, and
// one that is not here does not hold. None has been run on a GPU.
#include <rankcheck/harness/sim/rules.h>

namespace rankcheck::harness {
namespace {

// One that holds as it does under the old engine. Without a source, it has the same source too.
Rule kept(std::string_view id, std::string_view source = {}) {
  Rule rule = rule_named(id);
  if (!source.empty()) rule.source = source;
  return rule;
}

bool has_dtype_beyond_float4(const Call& call) {
  const auto is_float4 = [](const Buffer& each) { return each.dtype.starts_with("float4"); };
  return call.any_buffer(is_float4) ? !call.reduce.empty() : rule_named("A8").is_broken_by(call);
}

bool has_list_unlike_its_tensor(const Call& call) {
  if (call.tensor_form || (call.op != Op::kAllGather && call.op != Op::kReduceScatter))
    return false;
  const auto& list = call.op == Op::kAllGather ? call.out : call.in;
  const Buffer& own = (call.op == Op::kAllGather ? call.in : call.out).at(0);
  return std::ssize(list) != call.size || list[call.group_rank].numel() != own.numel() ||
         std::ranges::any_of(list, [&](const Buffer& each) { return each.dtype != own.dtype; });
}

// The slots of an all_gather are filled through copies if they lie on other GPUs.
bool has_tensor_elsewhere(const Call& call) {
  const auto is_off = [&](const Buffer& each) { return is_off_its_gpu(call, each); };
  const bool has_slots = call.op == Op::kAllGather && !call.tensor_form;
  return has_slots ? std::ranges::any_of(call.in, is_off) : call.any_buffer(is_off);
}

}  // namespace

const std::vector<Rule>& nccl2_rules() {
  static const std::vector<Rule> rules = {
      kept("A1", "checkTensorDevice in nccl2/ProcessGroupNCCLUtils.cpp"),
      {"A2", "Every tensor must be contiguous or channels-last, in a list or a send too.",
       "ensureTensorContiguous in nccl2/ProcessGroupNCCLUtils.cpp",
       [](const Call& call) { return call.any_buffer(is_irregular); }},
      kept("A5", "all_reduce and all_gather in nccl2/ProcessGroupNCCL.cpp"),
      {"A6", "A tensor to send or receive must lie alike at both ends.",
       "sendImpl and recvImpl in nccl2/ProcessGroupNCCL.cpp"},
      {"A8", rule_named("A8").text, "getNcclDataType in nccl2/ProcessGroupNCCLUtils.cpp",
       has_dtype_beyond_float4},
      kept("A9", "isUnsupportedFloat8 in nccl2/ProcessGroupNCCLUtils.cpp"),
      kept("A11", "getNcclReduceOp in nccl2/ProcessGroupNCCLUtils.cpp"),
      kept("A12", "getNcclReduceOp in nccl2/ProcessGroupNCCLUtils.cpp"),
      kept("A14", "RedOpRAII in nccl2/ProcessGroupNCCLUtils.cpp"),
      kept("A15", "allGatherSingleImpl and reduceScatterSingleImpl in nccl2/ProcessGroupNCCL.cpp"),
      {"A16", "The list needs a tensor for each rank, all of one dtype, and a rank's own must fit.",
       "all_gather and reduce_scatter in nccl2/ProcessGroupNCCL.cpp", has_list_unlike_its_tensor},
      kept("A18", "alltoall and alltoall_base in nccl2/ProcessGroupNCCLBackend.cpp"),
      kept("A19", "gather and scatter in nccl2/ProcessGroupNCCLBackend.cpp"),
      {"A20",
       "A group takes tensors on one GPU: that of device_id, or from torch 2.16 that of "
       "LOCAL_RANK.",
       "checkTensorDevice in nccl2/ProcessGroupNCCLUtils.cpp", has_tensor_elsewhere},

      kept("M1"),
      kept("M4", "barrierImpl in nccl2/ProcessGroupNCCL.cpp"),
      {"M5", "A group that has yet to connect does so at its first call, with every member.",
       "ensureInitialized in nccl2/ProcessGroupNCCLBackend.cpp"},
      kept("M6"),
      kept("M10"),
      kept("M12"),
      {"M13", "split_group, and in a bound world new_group too, waits for all ranks of the parent.",
       "split in nccl2/ProcessGroupNCCL.cpp"},

      kept("P1", "send and recv in nccl2/ProcessGroupNCCLBackend.cpp"),
      kept("P2", "recvAnysource in Backend.hpp"),
      kept("P3"),
      kept("P4"),
      kept("P5", "channelFor in lazy/LazyBackend.hpp"),
      {"P6", "A send or receive queues behind all else on its group; use batch_isend_irecv.",
       "sendImpl and recvImpl in nccl2/ProcessGroupNCCL.cpp"},
      kept("P8", "ensureInitialized in nccl2/ProcessGroupNCCLBackend.cpp"),
      {"P9", "On nccl-lazy, a call in a batch does not meet one that is in none.",
       "send and recv in lazy/LazyBackend.hpp"},
      kept("P10"),

      kept("W7"),
  };
  return rules;
}

}  // namespace rankcheck::harness
