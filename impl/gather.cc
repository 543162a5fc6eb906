#include <rankcheck/impl/gather.h>

#include <ATen/ATen.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/forward_grad.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace rankcheck::impl {
namespace {

using Rows = std::vector<int64_t>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// A rank's header is its dtype, its number of dimensions, its flags, and its sizes. This many sizes
// fit the first exchange; tensors with more cost a second.
constexpr int64_t kUsualDims = 6;
constexpr int64_t kFlagsAt = 2;
constexpr int64_t kSizesAt = 3;

// Derivatives take collectives of their own, so each rank tells the others what it has and needs.
constexpr int64_t kCanSum = 1;      // It can record a backward pass under Gradient::kSum.
constexpr int64_t kNeedsSum = 2;    // Its input needs the gradient from that pass.
constexpr int64_t kHasTangent = 4;  // Its input has a forward-mode tangent.

// Torch has one level of forward-mode AD.
constexpr int64_t kDualLevel = 0;

// Up to this many bytes sent by a rank, a call costs more than copying its rows for each receiver.
constexpr int64_t kSmallBytes = 128 << 10;

using Work = c10::intrusive_ptr<c10d::Work>;

void await(const Work& work) {
  if (work) work->wait();
}

// We wait before doing anything else, and a backend that knows so can skip its queue.
template <typename Options>
Options sync_options() {
  Options options;
  if constexpr (requires { options.asyncOp; }) options.asyncOp = false;
  return options;
}

// A contiguous tensor as a backend can carry it. Backends refuse the rarer dtypes, some only in
// some calls, so those travel as rows of bytes.
at::Tensor portable(const at::Tensor& tensor) {
  constexpr std::array kCarried{at::kHalf, at::kBFloat16, at::kFloat, at::kDouble, at::kChar,
                                at::kByte, at::kInt,      at::kLong,  at::kBool};
  if (std::ranges::find(kCarried, tensor.scalar_type()) != kCarried.end()) return tensor;
  const int64_t width = c10::multiply_integers(tensor.sizes().slice(1));
  return tensor.as_strided({tensor.size(0), width}, {width, 1}).view(at::kByte);
}

// What a gather needs of a Backend or a ProcessGroup, which have no base class in common.
struct Group {
  template <typename Either>
  explicit Group(const c10::intrusive_ptr<Either>& group) {
    if (!group) throw std::runtime_error("all_gather needs a process group, and there is none");
    rank = group->getRank();
    world = group->getSize();
    all_to_all = [group](at::Tensor output, at::Tensor input, Rows arriving, Rows leaving) {
      const auto options = sync_options<c10d::AllToAllOptions>();
      output = portable(output);
      input = portable(input);
      // The call was renamed in libtorch 2.14.
      if constexpr (requires(Either& g) {
                      g.all_to_all_single(output, input, arriving, leaving);
                    }) {
        await(group->all_to_all_single(output, input, arriving, leaving, options));
      } else {
        await(group->alltoall_base(output, input, arriving, leaving, options));
      }
    };
    start_broadcast = [group](const at::Tensor& tensor, int64_t root) {
      std::vector<at::Tensor> buffer{portable(tensor)};
      auto options = sync_options<c10d::BroadcastOptions>();
      options.rootRank = root;
      return group->broadcast(buffer, options);
    };
  }

  int64_t rank;
  int64_t world;
  std::function<void(at::Tensor output, at::Tensor input, Rows arriving, Rows leaving)> all_to_all;
  std::function<Work(const at::Tensor& tensor, int64_t root)> start_broadcast;
};

at::Tensor exchange_headers(const at::Tensor& tensor, const Group& group, int64_t flags,
                            int64_t dims) {
  at::Tensor mine = at::empty({group.world, kSizesAt + dims}, at::kLong);
  std::fill_n(mine.data_ptr<int64_t>(), mine.numel(), 0);
  for (int64_t peer = 0; peer < group.world; ++peer) {
    int64_t* header = mine.data_ptr<int64_t>() + peer * (kSizesAt + dims);
    header[0] = static_cast<int64_t>(tensor.scalar_type());
    header[1] = tensor.dim();
    header[kFlagsAt] = flags;
    std::copy_n(tensor.sizes().begin(), std::min(dims, tensor.dim()), header + kSizesAt);
  }
  const at::Tensor all = at::empty(mine.sizes(), mine.options().device(tensor.device()));
  group.all_to_all(all, tensor.is_cpu() ? mine : mine.to(tensor.device()), {}, {});
  return all.is_cpu() ? all : all.cpu();
}

// What the ranks have told each other about one gather. Its backward passes keep it.
struct Plan : torch::CustomClassHolder {
  Plan(Group group, Rows rows, std::vector<int64_t> flags)
      : group(std::move(group)), rows(std::move(rows)), flags(std::move(flags)) {}

  bool any_rank(int64_t flag) const {
    return std::ranges::any_of(flags, [&](int64_t theirs) { return (theirs & flag) != 0; });
  }

  Group group;
  Rows rows;
  std::vector<int64_t> flags;
};
using PlanPtr = c10::intrusive_ptr<Plan>;

// All ranks see the same headers, so they all throw or none does.
PlanPtr agree(const at::Tensor& tensor, const Group& group, int64_t own_flags) {
  const int64_t world = group.world;
  at::Tensor headers = exchange_headers(tensor, group, own_flags, kUsualDims);
  const auto header = [&](int64_t rank) {
    return headers.const_data_ptr<int64_t>() + rank * headers.size(1);
  };
  int64_t dims = 0;
  for (int64_t rank = 0; rank < world; ++rank) dims = std::max(dims, header(rank)[1]);
  if (dims > kUsualDims) headers = exchange_headers(tensor, group, own_flags, dims);

  const auto describe = [&](int64_t rank) {
    const int64_t* h = header(rank);
    return fmt::format("rank {} has {} [{}]", rank,
                       c10::toString(static_cast<at::ScalarType>(h[0])),
                       fmt::join(h + kSizesAt, h + kSizesAt + h[1], ", "));
  };
  Rows rows(world);
  std::vector<int64_t> flags(world);
  for (int64_t rank = 0; rank < world; ++rank) {
    const int64_t* h = header(rank);
    if (h[1] == 0) {
      throw std::runtime_error("all_gather needs at least one dimension, but " + describe(rank));
    }
    if (!std::equal(h, h + kFlagsAt, header(0)) ||
        !std::equal(h + kSizesAt + 1, h + kSizesAt + h[1], header(0) + kSizesAt + 1)) {
      throw std::runtime_error(
          fmt::format("all_gather needs the same dtype and the same sizes after the first, but {} "
                      "and {}",
                      describe(0), describe(rank)));
    }
    rows[rank] = h[kSizesAt];
    flags[rank] = h[kFlagsAt];
  }
  return c10::make_intrusive<Plan>(group, std::move(rows), std::move(flags));
}

at::Tensor empty_rows(int64_t count, const at::Tensor& like) {
  Rows shape = like.sizes().vec();
  shape[0] = count;
  return at::empty(shape, like.options());
}

// The tensor's rows, so many times over. A small tensor is copied in less time than torch takes to
// get ready for it.
at::Tensor repeated(const at::Tensor& tensor, int64_t times) {
  const at::Tensor copies = empty_rows(times * tensor.size(0), tensor);
  const bool is_plain = tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_conj() &&
                        !tensor.is_neg() && !tensor._is_zerotensor() &&
                        !at::isTensorSubclassLike(tensor);
  if (!is_plain) {
    copies.unflatten(0, {times, tensor.size(0)}).copy_(tensor);
    return copies;
  }
  const auto* from = static_cast<const char*>(tensor.const_data_ptr());
  auto* to = static_cast<char*>(copies.data_ptr());
  for (int64_t time = 0; time < times; ++time) to = std::copy_n(from, tensor.nbytes(), to);
  return copies;
}

at::Tensor gather_rows(const at::Tensor& tensor, const Group& group, const Rows& rows) {
  at::Tensor output = empty_rows(std::reduce(rows.begin(), rows.end()), tensor);
  if (output.numel() == 0) return output;

  const auto row_bytes = static_cast<int64_t>(output.nbytes()) / output.size(0);
  if (std::ranges::max(rows) * row_bytes * group.world <= kSmallBytes) {
    group.all_to_all(output, repeated(tensor, group.world), rows,
                     Rows(group.world, rows[group.rank]));
    return output;
  }

  // Each rank writes its rows into the output, and sends them from there into the same place on
  // the others. That needs neither padding nor a staging buffer, whatever the input's layout.
  const std::vector<at::Tensor> slots = output.split_with_sizes(rows);
  slots[group.rank].copy_(tensor);
  std::vector<Work> works;
  for (int64_t root = 0; root < group.world; ++root) {
    if (rows[root] > 0) works.push_back(group.start_broadcast(slots[root], root));
  }
  for (const Work& work : works) await(work);
  return output;
}

// Sends each rank its rows of `upstream`, and sums what arrives.
at::Tensor sum_own_rows(const at::Tensor& upstream, const Group& group, const Rows& rows) {
  const int64_t own = rows[group.rank];
  const at::Tensor received = empty_rows(group.world * own, upstream);
  if (upstream.numel() > 0) {
    // Autograd's own zeros have no memory to send.
    const at::Tensor sent = upstream._is_zerotensor()
                                ? at::zeros(upstream.sizes(), upstream.options())
                                : upstream.resolve_conj().resolve_neg();
    group.all_to_all(received, sent.contiguous(), Rows(group.world, own), rows);
  }
  return received.unflatten(0, {group.world, own}).sum(0);
}

bool in_dual_level() {
  return torch::autograd::ForwardADLevel::try_get_by_idx(kDualLevel) != nullptr;
}

bool has_tangent(const at::Tensor& tensor) { return tensor._fw_grad(kDualLevel).defined(); }

// A tensor without its tangent, and the tangent, which is zero where it has none.
std::pair<at::Tensor, at::Tensor> split_dual(const at::Tensor& tensor) {
  if (!has_tangent(tensor)) return {tensor, at::zeros(tensor.sizes(), tensor.options())};
  const auto [primal, tangent] = at::_unpack_dual(tensor, kDualLevel);
  return {primal, tangent.to(primal.scalar_type())};
}

// A node that communicates must run on every rank, even where nothing that it was given needs a
// gradient. An anchor is a further input that does, and that is never sent one.
using Anchor = std::optional<at::Tensor>;

// Under create_graph, ties a new node to the one that is running. A rank whose loss is linear in
// the gathered rows then passes through both in the next backward pass, as the other ranks do.
Anchor anchor_to_running_node() {
  if (!at::GradMode::is_enabled()) return std::nullopt;
  at::Tensor anchor = at::empty({0}, at::kFloat);
  torch::autograd::impl::set_gradient_edge(anchor, {torch::autograd::get_current_node(), 0});
  return anchor;
}

// Applies a linear autograd function to a gradient, and to its tangent too, which a function that
// is written in C++ can't do itself. A backward pass exchanges no headers, so inside a dual level
// every rank sends a tangent.
template <typename Function, typename... Arguments>
at::Tensor apply_in_backward(const at::Tensor& gradient, const Arguments&... arguments) {
  const Anchor anchor = anchor_to_running_node();
  if (!in_dual_level()) return Function::apply(gradient, anchor, arguments...);
  const auto [primal, tangent] = split_dual(gradient);
  const at::Tensor result = Function::apply(primal, anchor, arguments...);
  return at::_make_dual(result, Function::apply(tangent, anchor, arguments...), kDualLevel);
}

PlanPtr saved_plan(AutogradContext* context) {
  return c10::static_intrusive_pointer_cast<Plan>(context->saved_data["plan"].toCapsule());
}

struct Gather : torch::autograd::Function<Gather> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& tensor,
                            const Anchor& /*anchor*/, const PlanPtr& plan, Gradient gradient) {
    context->saved_data["plan"] = c10::IValue::make_capsule(plan);
    context->saved_data["gradient"] = static_cast<int64_t>(gradient);
    return gather_rows(tensor, plan->group, plan->rows);
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream);
};

// This and a gather under Gradient::kSum are each other's backward, which gives derivatives of
// every order.
struct SumOwnRows : torch::autograd::Function<SumOwnRows> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& tensor,
                            const Anchor& /*anchor*/, const PlanPtr& plan) {
    context->saved_data["plan"] = c10::IValue::make_capsule(plan);
    return sum_own_rows(tensor.detach(), plan->group, plan->rows);
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    return {apply_in_backward<Gather>(upstream[0], saved_plan(context), Gradient::kSum), {}, {}};
  }
};

void require_all_can_sum(const Plan& plan) {
  for (int64_t rank = 0; rank < plan.group.world; ++rank) {
    if ((plan.flags[rank] & kCanSum) != 0) continue;
    throw std::runtime_error(fmt::format(
        "the gradient \"sum\" needs every rank in the backward pass, but rank {} gathered with "
        "gradients turned off, or by another rule",
        rank));
  }
}

variable_list Gather::backward(AutogradContext* context, const variable_list& upstream) {
  const PlanPtr plan = saved_plan(context);
  const auto gradient = static_cast<Gradient>(context->saved_data["gradient"].toInt());
  if (gradient == Gradient::kSum) {
    require_all_can_sum(*plan);
    return {apply_in_backward<SumOwnRows>(upstream[0], plan), {}, {}, {}};
  }
  const Group& group = plan->group;
  const Rows& rows = plan->rows;
  const at::Tensor own =
      upstream[0].narrow(0, std::reduce(rows.begin(), rows.begin() + group.rank), rows[group.rank]);
  return {gradient == Gradient::kScaled ? own * group.world : own, {}, {}, {}};
}

int64_t flags_of(const at::Tensor& tensor, std::optional<Gradient> gradient) {
  if (!gradient) return 0;
  int64_t flags = has_tangent(tensor) ? kHasTangent : 0;
  if (gradient == Gradient::kSum && at::GradMode::is_enabled() &&
      !c10::InferenceMode::is_enabled()) {
    flags |= tensor.requires_grad() ? kCanSum | kNeedsSum : kCanSum;
  }
  return flags;
}

// Gathers a tensor that has no tangent.
at::Tensor gather_primal(const at::Tensor& tensor, const PlanPtr& plan,
                         std::optional<Gradient> gradient) {
  if (gradient && tensor.requires_grad()) return Gather::apply(tensor, Anchor(), plan, *gradient);
  if (plan->any_rank(kNeedsSum) && (plan->flags[plan->group.rank] & kCanSum) != 0) {
    // The others will wait for this rank's upstream gradient, so its result needs a backward too.
    return Gather::apply(tensor, Anchor(at::empty({0}, at::kFloat).requires_grad_()), plan,
                         Gradient::kSum);
  }
  return gather_rows(tensor.detach(), plan->group, plan->rows);
}

at::Tensor gather(const at::Tensor& tensor, const Group& group, std::optional<Gradient> gradient) {
  if (group.world == 1) return tensor;
  const PlanPtr plan = agree(tensor, group, flags_of(tensor, gradient));
  if (!plan->any_rank(kHasTangent)) return gather_primal(tensor, plan, gradient);

  const auto [primal, tangent] = split_dual(tensor);
  at::Tensor result = gather_primal(primal, plan, gradient);
  const at::Tensor tangents =
      gather_primal(tangent, agree(tangent, group, flags_of(tangent, gradient)), gradient);
  if (!gradient || !in_dual_level()) return result;
  return at::_make_dual(result, tangents, kDualLevel);
}

}  // namespace

at::Tensor all_gather_with_grad(const at::Tensor& tensor,
                                const c10::intrusive_ptr<c10d::Backend>& group, Gradient gradient) {
  return gather(tensor, Group(group), gradient);
}

at::Tensor all_gather_with_grad(const at::Tensor& tensor,
                                const c10::intrusive_ptr<c10d::ProcessGroup>& group,
                                Gradient gradient) {
  return gather(tensor, Group(group), gradient);
}

at::Tensor all_gather_no_grad(const at::Tensor& tensor,
                              const c10::intrusive_ptr<c10d::Backend>& group) {
  return gather(tensor, Group(group), std::nullopt);
}

at::Tensor all_gather_no_grad(const at::Tensor& tensor,
                              const c10::intrusive_ptr<c10d::ProcessGroup>& group) {
  return gather(tensor, Group(group), std::nullopt);
}

}  // namespace rankcheck::impl
