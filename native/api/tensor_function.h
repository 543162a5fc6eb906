// The forms that C++ subjects over tensors take.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <variant>
#include <vector>

namespace c10d {
class Backend;
}

namespace rankcheck {

using Group = c10::intrusive_ptr<c10d::Backend>;

// A tensor or a list of them. An undefined tensor says that the subject worked in place.
using Tensors = std::variant<at::Tensor, std::vector<at::Tensor>>;

// One rank's part. It may throw.
using RankFunction = std::function<Tensors(const at::Tensor& tensor, const Group& group)>;

// The local form of a collective: every rank's input in, every rank's result out.
using WorldFunction = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;

}  // namespace rankcheck
