// Internal. The collectives on tensors: each checks its arguments and becomes one Call.
#pragma once

#include <ATen/core/Tensor.h>
#include <rankcheck/impl/shm/call.h>

namespace rankcheck::impl::shm {

using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;

// The arguments are c10d's, in which a list holds one entry for each device; ours must hold one.
// A reduce op that we lack is Reduction::kNone. Errors are std::runtime_error.
struct Operations {
  Transport& transport;
  size_t rank;
  size_t world;
  Timeout timeout;

  void barrier() const;
  void broadcast(const Tensors& tensors, int64_t root) const;
  void all_reduce(at::TensorList tensors, Reduction reduction) const;
  void reduce(const Tensors& tensors, Reduction reduction, int64_t root) const;
  void all_gather(const TensorLists& outputs, const Tensors& inputs) const;
  void all_gather(const at::Tensor& output, const at::Tensor& input) const;
  void reduce_scatter(const Tensors& outputs, const TensorLists& inputs, Reduction reduction) const;
  void reduce_scatter(const at::Tensor& output, const at::Tensor& input, Reduction reduction) const;
  void all_to_all(const Tensors& outputs, const Tensors& inputs) const;
  void all_to_all(const at::Tensor& output, const at::Tensor& input, at::IntArrayRef output_rows,
                  at::IntArrayRef input_rows) const;
  void gather(const TensorLists& outputs, const Tensors& inputs, int64_t root) const;
  void scatter(const Tensors& outputs, const TensorLists& inputs, int64_t root) const;
};

}  // namespace rankcheck::impl::shm
