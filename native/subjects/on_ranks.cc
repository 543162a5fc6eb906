#include <rankcheck/native/subjects/on_ranks.h>
#include <torch/csrc/autograd/custom_function.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace rankcheck::native {
namespace {

using TensorList = std::vector<at::Tensor>;
using torch::autograd::AutogradContext;

at::Tensor from_root(const at::Tensor& tensor, int root, const rankcheck::Group& group) {
  TensorList buffer = {tensor.clone(at::MemoryFormat::Contiguous)};
  c10d::BroadcastOptions options;
  options.rootRank = root;
  group->broadcast(buffer, options)->wait();
  return buffer[0];
}

TensorList everyones(const at::Tensor& tensor, const rankcheck::Group& group) {
  TensorList all;
  for (int root = 0; root < group->getSize(); ++root) {
    // Ranks may differ in anything; it is for the function to refuse that.
    const auto roots = [&](int64_t own) {
      return from_root(at::full({1}, own, at::kLong), root, group).item<int64_t>();
    };
    const auto dtype =
        static_cast<at::ScalarType>(roots(static_cast<int64_t>(tensor.scalar_type())));
    std::vector<int64_t> shape = tensor.sizes().vec();
    shape.resize(roots(tensor.dim()));
    for (int64_t& size : shape) size = roots(size);
    all.push_back(
        from_root(root == group->getRank() ? tensor : tensor.new_zeros(shape, dtype), root, group));
  }
  return all;
}

struct Shared : torch::CustomClassHolder {
  rankcheck::Group group;
  TensorList inputs;
  WorldFunction forward;
  WorldBackward backward;
};

struct OnRanks : torch::autograd::Function<OnRanks> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& tensor,
                            const c10::intrusive_ptr<Shared>& shared) {
    context->saved_data["shared"] = c10::IValue::make_capsule(shared);
    shared->inputs = everyones(tensor.detach(), shared->group);
    return shared->forward(shared->inputs).at(shared->group->getRank());
  }

  static TensorList backward(AutogradContext* context, const TensorList& upstream) {
    const auto shared =
        c10::static_intrusive_pointer_cast<Shared>(context->saved_data["shared"].toCapsule());
    return {shared->backward(shared->inputs, everyones(upstream[0], shared->group))
                .at(shared->group->getRank()),
            {}};
  }
};

}  // namespace

at::Tensor on_ranks(const at::Tensor& tensor, const rankcheck::Group& group,
                    const WorldFunction& forward, const WorldBackward& backward) {
  auto shared = c10::make_intrusive<Shared>();
  shared->group = group;
  shared->forward = forward;
  shared->backward = backward;
  return OnRanks::apply(backward ? tensor : tensor.detach(), shared);
}

int group_size(const rankcheck::Group& group) {
  if (!group) throw std::runtime_error("there is no process group");
  return group->getSize();
}

}  // namespace rankcheck::native
