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

// What a gather needs of a Backend or a ProcessGroup, which have no base class in common.
struct Group {
  template <typename Either>
  explicit Group(const c10::intrusive_ptr<Either>& group) {
    if (!group) throw std::runtime_error("all_gather needs a process group, and there is none");
    rank = group->getRank();
    world = group->getSize();
    all_to_all = [group](at::Tensor output, at::Tensor input, Rows arriving, Rows leaving) {
      const auto options = sync_options<c10d::AllToAllOptions>();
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
      std::vector<at::Tensor> buffer{tensor};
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

at::Tensor exchange_headers(const at::Tensor& tensor, const Group& group, int64_t dims) {
  at::Tensor mine = at::zeros({group.world, kSizesAt + dims}, at::kLong);
  for (int64_t peer = 0; peer < group.world; ++peer) {
    int64_t* header = mine.data_ptr<int64_t>() + peer * (kSizesAt + dims);
    header[0] = static_cast<int64_t>(tensor.scalar_type());
    header[1] = tensor.dim();
    std::copy_n(tensor.sizes().begin(), std::min(dims, tensor.dim()), header + kSizesAt);
  }
  mine = mine.to(tensor.device());
  const at::Tensor all = at::empty_like(mine);
  group.all_to_all(all, mine, {}, {});
  return all.cpu();
}

// Every rank's row count. All ranks see the same headers, so they all throw or none does.
Rows exchange_rows(const at::Tensor& tensor, const Group& group) {
  const int64_t world = group.world;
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

at::Tensor empty_rows(int64_t count, const at::Tensor& like) {
  Rows shape = like.sizes().vec();
  shape[0] = count;
  return at::empty(shape, like.options());
}

at::Tensor gather_rows(const at::Tensor& tensor, const Group& group, const Rows& rows) {
  at::Tensor output = empty_rows(std::reduce(rows.begin(), rows.end()), tensor);
  if (output.numel() == 0) return output;

  const auto row_bytes = static_cast<int64_t>(output.nbytes()) / output.size(0);
  if (std::ranges::max(rows) * row_bytes * group.world <= kSmallBytes) {
    const int64_t own = rows[group.rank];
    const at::Tensor copies = empty_rows(group.world * own, tensor);
    copies.unflatten(0, {group.world, own}).copy_(tensor);
    group.all_to_all(output, copies, rows, Rows(group.world, own));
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
    group.all_to_all(received, upstream.resolve_conj().resolve_neg().contiguous(),
                     Rows(group.world, own), rows);
  }
  return received.unflatten(0, {group.world, own}).sum(0);
}

struct Gather : torch::autograd::Function<Gather> {
  struct State : torch::CustomClassHolder {
    State(Group group, Rows rows, Gradient gradient)
        : group(std::move(group)), rows(std::move(rows)), gradient(gradient) {}
    Group group;
    Rows rows;
    Gradient gradient;
  };

  static at::Tensor forward(AutogradContext* context, const at::Tensor& tensor,
                            const c10::intrusive_ptr<State>& state) {
    context->saved_data["state"] = c10::IValue::make_capsule(state);
    return gather_rows(tensor, state->group, state->rows);
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const auto state =
        c10::static_intrusive_pointer_cast<State>(context->saved_data["state"].toCapsule());
    const Group& group = state->group;
    const Rows& rows = state->rows;
    if (state->gradient == Gradient::kSum) {
      return {sum_own_rows(upstream[0].detach(), group, rows), {}};
    }
    const at::Tensor own = upstream[0].narrow(
        0, std::reduce(rows.begin(), rows.begin() + group.rank), rows[group.rank]);
    return {state->gradient == Gradient::kScaled ? own * group.world : own, {}};
  }
};

at::Tensor gather(const at::Tensor& tensor, Group group, std::optional<Gradient> gradient) {
  if (group.world == 1) return tensor;
  Rows rows = exchange_rows(tensor, group);
  if (!gradient || !tensor.requires_grad()) return gather_rows(tensor.detach(), group, rows);
  return Gather::apply(
      tensor, c10::make_intrusive<Gather::State>(std::move(group), std::move(rows), *gradient));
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
