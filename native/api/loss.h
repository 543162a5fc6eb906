// Checks that a C++ loss gives, over many ranks, the gradient that it gives on one process:
//
//   TEST(MyLoss, MatchesOneProcess) {
//     const auto result = rankcheck::check_loss(
//         [](const std::vector<at::Tensor>& inputs, const rankcheck::Group& group) {
//           return my_loss(inputs[0], inputs[1], group);
//         },
//         {.contract = {{"inputs", "features,labels"}}});
//     EXPECT_TRUE(result.passed()) << result;
//   }
//
// The ranks' gradients are averaged, as DistributedDataParallel does. A fresh copy of the function
// takes up to three steps in a row, so state that it holds by value starts anew in each case.
#pragma once

#include <rankcheck/properties/check.h>
#include <rankcheck/properties/tensor_function.h>

namespace rankcheck {

// One rank's loss, a scalar. `inputs` are this rank's rows of what the contract key "inputs" lists,
// followed by the loss's own parameters.
using LossFunction =
    std::function<at::Tensor(const std::vector<at::Tensor>& inputs, const Group& group)>;

// `parameters` are the starting values of the loss's own parameters, such as a temperature. Their
// gradients are compared too.
Result check_loss(LossFunction loss, const Options& options = {},
                  std::vector<at::Tensor> parameters = {});

}  // namespace rankcheck
