#include <rankcheck/impl/collectives.h>
#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/native/subjects/on_ranks.h>
#include <rankcheck/native/subjects/subjects.h>
#include <rankcheck/reference/array_collectives.h>
#include <rankcheck/reference/collective_gradients.h>
#include <rankcheck/reference/collectives.h>

namespace rankcheck::native {
namespace {

using TensorList = std::vector<at::Tensor>;

// Both have the local form. Asked for a rank's part, every rank runs it on all inputs.
NativeSubject make_collective(const Request& request) {
  allow_arguments(request, {"op", "form"});
  const std::string name = request.kind;
  const std::string op = builtin_option(request, "op", reference::reduce_ops());
  const WorldFunction forward = [=, is_impl = request.subject == "impl"](const TensorList& inputs) {
    return is_impl ? impl::simulate(inputs, name, op) : reference::simulate(inputs, name, op);
  };
  const bool has_gradient =
      builtin_option(request, "gradient", {"unchecked", "adjoint"}) == "adjoint";
  if (builtin_option(request, "form",
                     has_gradient ? harness::Names{"rank"} : harness::Names{"world", "rank"}) ==
      "world") {
    return tensor_subject(forward);
  }
  const WorldBackward backward = [=](const TensorList& inputs, const TensorList& upstream) {
    return reference::collective_gradients(inputs, upstream, name, op);
  };
  return tensor_subject([=](const at::Tensor& tensor, const rankcheck::Group& group) {
    // Chunks along the first dimension are chunks of the flat tensor too.
    const at::Tensor flat = on_ranks(tensor.reshape(-1), group, forward, backward);
    harness::Ints shape = tensor.sizes().vec();
    shape[0] = tensor.numel() == 0 ? 0 : shape[0] * flat.numel() / tensor.numel();
    return flat.reshape(shape);
  });
}

}  // namespace

Builtins collective_builtins(const std::string& kind) {
  Builtins builtins{kind, make_collective};
  const bool reduces = kind == "all_reduce" || kind == "reduce_scatter";
  for (const std::string& op : reduces ? reference::reduce_ops() : harness::Names{"sum"}) {
    builtins.selfchecks.push_back({.contract = {{"form", "world"}, {"input", "kept"}, {"op", op}}});
  }
  return builtins;
}

}  // namespace rankcheck::native
