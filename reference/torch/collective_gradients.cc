#include <rankcheck/reference/collective_gradients.h>
#include <rankcheck/reference/collectives.h>

namespace rankcheck::reference {

std::vector<at::Tensor> collective_gradients(const std::vector<at::Tensor>& inputs,
                                             const std::vector<at::Tensor>& upstream,
                                             std::string_view collective, std::string_view op) {
  if (collective == "all_gather") return simulate(upstream, "reduce_scatter");
  if (collective == "all_to_all") return simulate(upstream, "all_to_all");

  // Every rank gets the gradient of the whole reduced tensor, times its own part in that tensor.
  std::vector<at::Tensor> gradients =
      simulate(upstream, collective == "all_reduce" ? "all_reduce" : "all_gather");
  for (size_t rank = 0; rank < inputs.size(); ++rank) {
    at::Tensor& gradient = gradients[rank];
    if (op == "avg") {
      gradient = gradient.div(std::ssize(inputs));
    } else if (op == "max" || op == "min") {
      gradient = gradient.mul(inputs[rank].eq(reduce(inputs, op)));
    } else if (op == "product") {
      std::vector<at::Tensor> factors = inputs;
      factors[rank] = gradient;
      gradient = reduce(factors, op);
    }
  }
  return gradients;
}

}  // namespace rankcheck::reference
