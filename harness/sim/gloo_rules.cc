// What Gloo refuses or hangs on. If a subject's own Gloo takes such a call, Gloo is believed.
#include <rankcheck/harness/sim/rules.h>

namespace rankcheck::harness {
namespace {

constexpr std::string_view kMeasured = "two real ranks under torch 2.14";

// Whether `whole` is `count` of `part`, joined along the first dimension.
bool is_joined(const Buffer& whole, const Buffer& part, int64_t count) {
  Ints shape = part.shape;
  if (shape.empty()) return false;
  shape[0] *= count;
  return whole.dtype == part.dtype && whole.shape == shape;
}

bool holds_floats(const Call& call) {
  const auto dtype = find_dtype(call.in.at(0).dtype);
  return dtype && is_floating(*dtype);
}

bool has_foreign_dtype(const Call& call) {
  const Buffer* first = call.first_buffer();
  if (first == nullptr || call.is_pair()) return false;
  const bool is_moved =
      call.op == Op::kGather || call.op == Op::kScatter || call.op == Op::kAllGather;
  return first->dtype == "int16" ? !is_moved : !find_dtype(first->dtype);
}

bool gathers_into_a_misfit(const Call& call) {
  if (call.op != Op::kAllGather) return false;
  return !(call.tensor_form ? is_joined(call.out.at(0), call.in.at(0), call.size)
                            : all_like(call.out, call.in.at(0), call.size));
}

}  // namespace

const std::vector<Rule>& gloo_rules() {
  static const std::vector<Rule> rules = {
      {"G1", "the rank named is not in the group", kMeasured, has_bad_root},
      {"G2", "Gloo does not support that dtype", kMeasured, has_foreign_dtype},
      {"G3", "avg needs a floating-point tensor", kMeasured,
       [](const Call& call) { return call.reduce == "avg" && !holds_floats(call); }},
      {"G4", "a bitwise reduction needs integers", kMeasured,
       [](const Call& call) { return is_bitwise(call) && holds_floats(call); }},
      {"G5", "Gloo has no premul_sum", kMeasured,
       [](const Call& call) { return call.reduce == "premul_sum"; }},
      {"G6", "a sparse tensor can only be summed by all_reduce", kMeasured,
       [](const Call& call) {
         return call.is_sparse && (call.op != Op::kAllReduce || call.reduce != "sum");
       }},
      {"G7",
       "the output must hold one tensor of the input's shape and dtype for each rank, in a list or "
       "joined along dimension 0",
       kMeasured, gathers_into_a_misfit},
      {"G8",
       "the input must hold one tensor like the output for each rank, joined along dimension 0",
       kMeasured,
       [](const Call& call) {
         return call.op == Op::kReduceScatter && call.tensor_form &&
                !is_joined(call.in.at(0), call.out.at(0), call.size);
       }},
      {"G9", "both lists must hold one tensor for each rank, all of one shape and dtype", kMeasured,
       [](const Call& call) {
         return call.op == Op::kAllToAll && !call.tensor_form &&
                (call.in.empty() || !all_like(call.in, call.in[0], call.size) ||
                 !all_like(call.out, call.in[0], call.size));
       }},
      {"G10", "tensors must be contiguous", kMeasured,
       [](const Call& call) {
         return (call.is_pair() || (call.op == Op::kAllToAll && call.tensor_form)) &&
                call.any_buffer([](const Buffer& each) { return !each.stride.empty(); });
       }},
      {"G11",
       "the tensors must have one dtype, and the splits must divide dimension 0 among the ranks",
       kMeasured, has_bad_splits},
      {"G12", "the root's list must hold one tensor like the other argument for each rank",
       kMeasured, has_bad_root_list},
      {"G13", "a rank cannot send to itself, or receive from itself", kMeasured,
       [](const Call& call) { return call.is_pair() && call.is_root(); }},
      {"G14", "Gloo forgets a send or receive whose Work is dropped before it is done", kMeasured},
      {"G15", "on Gloo, a second wait for a send or receive never returns", kMeasured},
  };
  return rules;
}

}  // namespace rankcheck::harness
