// All-gather of tensors whose row counts may differ, with or without a gradient.
#pragma once

#include <ATen/core/Tensor.h>

namespace c10d {
class Backend;
class ProcessGroup;
}  // namespace c10d

namespace rankcheck::impl {

// What rank r's input receives, given the upstream gradient g_s on each rank s: its own rows of...
enum class Gradient {
  kLocal,   // g_r. Under DDP, a loss over all rows gets 1/world of the one-process gradient.
  kScaled,  // world * g_r.
  kSum,     // the sum of all g_s. The only rule that communicates in backward.
};

// Every rank's tensor joined along dimension 0, in rank order. Row counts may differ and may be
// zero. In a world of one, the result is `tensor` itself.
//
// Under kSum, if any rank's input needs a gradient then every rank's result has one, and every rank
// must run backward through it. Backward throws if a rank gathered with gradients turned off. Only
// kSum gives true second derivatives. A forward-mode tangent is gathered as the values are.
//
// If the other dimensions or the dtypes differ, every rank throws std::runtime_error, naming the
// ranks and their shapes. So it does for a tensor with no dimensions, and for a null group.
at::Tensor all_gather_with_grad(const at::Tensor& tensor,
                                const c10::intrusive_ptr<c10d::Backend>& group,
                                Gradient gradient = Gradient::kLocal);
at::Tensor all_gather_with_grad(const at::Tensor& tensor,
                                const c10::intrusive_ptr<c10d::ProcessGroup>& group,
                                Gradient gradient = Gradient::kLocal);

// The same, detached (but still `tensor` itself in a world of one).
at::Tensor all_gather_no_grad(const at::Tensor& tensor,
                              const c10::intrusive_ptr<c10d::Backend>& group);
at::Tensor all_gather_no_grad(const at::Tensor& tensor,
                              const c10::intrusive_ptr<c10d::ProcessGroup>& group);

}  // namespace rankcheck::impl
