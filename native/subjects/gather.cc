#include <rankcheck/impl/gather.h>
#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/native/subjects/on_ranks.h>
#include <rankcheck/native/subjects/subjects.h>
#include <rankcheck/reference/gather.h>

namespace rankcheck::native {
namespace {

using TensorList = std::vector<at::Tensor>;

RankFunction optimized_gather(const std::string& rule) {
  const auto gradient = rule == "sum"      ? impl::Gradient::kSum
                        : rule == "scaled" ? impl::Gradient::kScaled
                                           : impl::Gradient::kLocal;
  return [=](const at::Tensor& tensor, const rankcheck::Group& group) {
    return rule == "none" ? impl::all_gather_no_grad(tensor, group)
                          : impl::all_gather_with_grad(tensor, group, gradient);
  };
}

RankFunction reference_gather(const std::string& rule) {
  const auto forward = [](const TensorList& inputs) {
    return TensorList(inputs.size(), reference::gather(inputs));
  };
  const auto backward = [rule](const TensorList& inputs, const TensorList& upstream) {
    harness::Ints rows;
    for (const at::Tensor& input : inputs) rows.push_back(input.size(0));
    return reference::gather_gradients(upstream, rows, rule);
  };
  return [=](const at::Tensor& tensor, const rankcheck::Group& group) {
    if (group_size(group) == 1) return reference::gather({tensor});
    return on_ranks(rule == "none" ? tensor.detach() : tensor, group, forward, backward);
  };
}

NativeSubject make_gather(const Request& request) {
  allow_arguments(request, {"gradient"});
  const std::string rule = builtin_option(request, "gradient", {"local", "sum", "scaled", "none"});
  return tensor_subject(builtin_gather(request.subject, rule));
}

}  // namespace

RankFunction builtin_gather(const std::string& subject, const std::string& rule) {
  return subject == "impl" ? optimized_gather(rule) : reference_gather(rule);
}

Builtins gather_builtins() {
  Builtins builtins{"gather", make_gather};
  for (const char* rule : {"local", "scaled", "sum", "none"}) {
    builtins.selfchecks.push_back({.contract = {{"gradient", rule},
                                                {"result", "concat"},
                                                {"modes", "all"},
                                                {"single-rank-identity", "yes"},
                                                {"raises-uninitialized", "yes"}}});
  }
  builtins.selfchecks.push_back({.subject = "rankcheck:all_gather_with_grad",
                                 .contract = {{"gradient", "sum"}, {"modes", "all"}},
                                 .arguments = {{"gradient", "sum"}},
                                 .cases = 250});
  return builtins;
}

}  // namespace rankcheck::native
