// Internal. Runs a function over all ranks' tensors as one rank's part, by giving every rank
// everything. That is how the reference becomes a subject.
#pragma once

#include <rankcheck/properties/tensor_function.h>

namespace rankcheck::native {

// Every rank's input gradient, from all inputs and all upstream gradients.
using WorldBackward = std::function<std::vector<at::Tensor>(
    const std::vector<at::Tensor>& inputs, const std::vector<at::Tensor>& upstream)>;

// Tensors may differ in their first dimension. Without `backward` the result is detached.
at::Tensor on_ranks(const at::Tensor& tensor, const rankcheck::Group& group,
                    const WorldFunction& forward, const WorldBackward& backward);

// Throws std::runtime_error for a null group.
int group_size(const rankcheck::Group& group);

}  // namespace rankcheck::native
