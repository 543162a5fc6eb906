// The gradients of the four collectives, over all ranks at once.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <vector>

namespace rankcheck::reference {

// What each rank's input receives when rank s has the upstream gradient upstream[s] and the loss is
// the sum of all ranks' losses. Under "max" and "min", each rank that holds the extreme gets it
// all.
std::vector<at::Tensor> collective_gradients(const std::vector<at::Tensor>& inputs,
                                             const std::vector<at::Tensor>& upstream,
                                             std::string_view collective,
                                             std::string_view op = "sum");

}  // namespace rankcheck::reference
