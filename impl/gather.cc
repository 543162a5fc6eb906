#include <rankcheck/impl/gather.h>

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace rankcheck::impl {
namespace {

using Rows = std::vector<int64_t>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// A rank's header is its dtype, its number of dimensions, and its sizes. This many sizes fit the
// first exchange; tensors with more cost a second.
constexpr int64_t kUsualDims = 6;
constexpr int64_t kSizesAt = 2;

void await(const c10::intrusive_ptr<c10d::Work>& work) {
  if (work) work->wait();
}

template <typename Group>
void all_to_all(Group& group, at::Tensor& output, at::Tensor& input, Rows& arriving,
                Rows& leaving) {
  // The call was renamed in libtorch 2.14.
  if constexpr (requires { group.all_to_all_single(output, input, arriving, leaving); }) {
    await(group.all_to_all_single(output, input, arriving, leaving));
  } else {
    await(group.alltoall_base(output, input, arriving, leaving));
  }
}

template <typename Group>
at::Tensor exchange_headers(const at::Tensor& tensor, Group& group, int64_t dims) {
  const int64_t world = group.getSize();
  at::Tensor mine = at::zeros({world, kSizesAt + dims}, at::kLong);
  for (int64_t peer = 0; peer < world; ++peer) {
    int64_t* header = mine.data_ptr<int64_t>() + peer * (kSizesAt + dims);
    header[0] = static_cast<int64_t>(tensor.scalar_type());
    header[1] = tensor.dim();
    std::copy_n(tensor.sizes().begin(), std::min(dims, tensor.dim()), header + kSizesAt);
  }
  mine = mine.to(tensor.device());
  at::Tensor all = at::empty_like(mine);
  Rows even;
  all_to_all(group, all, mine, even, even);
  return all.cpu();
}

// Every rank's row count. All ranks see the same headers, so they all throw or none does.
template <typename Group>
Rows exchange_rows(const at::Tensor& tensor, Group& group) {
  const int64_t world = group.getSize();
  at::Tensor headers = exchange_headers(tensor, group, kUsualDims);
  const auto header = [&](int64_t rank) {
    return headers.const_data_ptr<int64_t>() + rank * headers.size(1);
  };
  int64_t dims = 0;
  for (int64_t rank = 0; rank < world; ++rank) dims = std::max(dims, header(rank)[1]);
  if (dims > kUsualDims) headers = exchange_headers(tensor, group, dims);

  const auto describe = [&](int64_t rank) {
    const int64_t* h = header(rank);
    return fmt::format("rank {} has {} [{}]", rank,
                       c10::toString(static_cast<at::ScalarType>(h[0])),
                       fmt::join(h + kSizesAt, h + kSizesAt + h[1], ", "));
  };
  Rows rows(world);
  for (int64_t rank = 0; rank < world; ++rank) {
    const int64_t* h = header(rank);
    if (h[1] == 0) {
      throw std::runtime_error("all_gather needs at least one dimension, but " + describe(rank));
    }
    if (!std::equal(h, h + kSizesAt, header(0)) ||
        !std::equal(h + kSizesAt + 1, h + kSizesAt + h[1], header(0) + kSizesAt + 1)) {
      throw std::runtime_error(
          fmt::format("all_gather needs the same dtype and the same sizes after the first, but {} "
                      "and {}",
                      describe(0), describe(rank)));
    }
    rows[rank] = h[kSizesAt];
  }
  return rows;
}

// Each rank writes its rows into the output, and broadcasts them from there into the same place
// on the others. That needs neither padding nor a staging buffer, whatever the input's layout.
template <typename Group>
at::Tensor gather_rows(const at::Tensor& tensor, Group& group, const Rows& rows) {
  Rows shape = tensor.sizes().vec();
  shape[0] = std::reduce(rows.begin(), rows.end());
  at::Tensor output = at::empty(shape, tensor.options());
  const std::vector<at::Tensor> slots = output.split_with_sizes(rows);
  slots[group.getRank()].copy_(tensor);

  std::vector<c10::intrusive_ptr<c10d::Work>> works;
  for (int64_t root = 0; root < std::ssize(slots); ++root) {
    if (slots[root].numel() == 0) continue;
    std::vector<at::Tensor> buffer{slots[root]};
    c10d::BroadcastOptions options;
    options.rootRank = root;
    works.push_back(group.broadcast(buffer, options));
  }
  for (const auto& work : works) await(work);
  return output;
}

// Sends each rank its rows of `upstream`, and sums what arrives.
template <typename Group>
at::Tensor sum_own_rows(const at::Tensor& upstream, Group& group, Rows rows) {
  const int64_t world = group.getSize();
  const int64_t own = rows[group.getRank()];
  Rows shape = upstream.sizes().vec();
  shape[0] = world * own;
  at::Tensor sent = upstream.contiguous();
  at::Tensor received = at::empty(shape, upstream.options());
  Rows arriving(world, own);
  if (sent.numel() > 0) all_to_all(group, received, sent, arriving, rows);
  return received.unflatten(0, {world, own}).sum(0);
}

template <typename Group>
struct Gather : torch::autograd::Function<Gather<Group>> {
  struct State : torch::CustomClassHolder {
    c10::intrusive_ptr<Group> group;
    Rows rows;
    Gradient gradient = Gradient::kLocal;
  };

  static at::Tensor forward(AutogradContext* context, const at::Tensor& tensor,
                            const c10::intrusive_ptr<State>& state) {
    context->saved_data["state"] = c10::IValue::make_capsule(state);
    return gather_rows(tensor, *state->group, state->rows);
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const auto state =
        c10::static_intrusive_pointer_cast<State>(context->saved_data["state"].toCapsule());
    const Rows& rows = state->rows;
    if (state->gradient == Gradient::kSum) {
      return {sum_own_rows(upstream[0].detach(), *state->group, rows), {}};
    }
    const int rank = state->group->getRank();
    const at::Tensor own =
        upstream[0].narrow(0, std::reduce(rows.begin(), rows.begin() + rank), rows[rank]);
    return {state->gradient == Gradient::kScaled ? own * std::ssize(rows) : own, {}};
  }
};

template <typename Group>
at::Tensor gather(const at::Tensor& tensor, const c10::intrusive_ptr<Group>& group,
                  std::optional<Gradient> gradient) {
  if (!group) throw std::runtime_error("all_gather needs a process group, and there is none");
  if (group->getSize() == 1) return tensor;
  Rows rows = exchange_rows(tensor, *group);
  if (!gradient || !tensor.requires_grad()) return gather_rows(tensor.detach(), *group, rows);

  auto state = c10::make_intrusive<typename Gather<Group>::State>();
  state->group = group;
  state->rows = std::move(rows);
  state->gradient = *gradient;
  return Gather<Group>::apply(tensor, state);
}

}  // namespace

at::Tensor all_gather_with_grad(const at::Tensor& tensor,
                                const c10::intrusive_ptr<c10d::Backend>& group, Gradient gradient) {
  return gather(tensor, group, gradient);
}

at::Tensor all_gather_with_grad(const at::Tensor& tensor,
                                const c10::intrusive_ptr<c10d::ProcessGroup>& group,
                                Gradient gradient) {
  return gather(tensor, group, gradient);
}

at::Tensor all_gather_no_grad(const at::Tensor& tensor,
                              const c10::intrusive_ptr<c10d::Backend>& group) {
  return gather(tensor, group, std::nullopt);
}

at::Tensor all_gather_no_grad(const at::Tensor& tensor,
                              const c10::intrusive_ptr<c10d::ProcessGroup>& group) {
  return gather(tensor, group, std::nullopt);
}

}  // namespace rankcheck::impl
