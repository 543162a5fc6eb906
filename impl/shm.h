// A c10d backend that runs CPU collectives through shared memory.
#pragma once

#include <chrono>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace rankcheck::impl {

// Blocks until all `world` ranks have called it with the same store. Groups that share a store need
// a c10d::PrefixStore each. If the ranks are on several hosts, the bytes travel through Gloo.
//
// The backend has every collective, but no send or receive. Tensors may have any strides. A
// reduction gives the same bits on every rank and in every run.
//
// Errors are std::runtime_error, from the call if its options say asyncOp = false and otherwise
// from the wait. If the ranks' calls don't fit together, all throw and the group stays usable. If
// a rank dies, or is silent for `timeout`, the others throw and the group is broken.
c10::intrusive_ptr<c10d::Backend> make_shm(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                           int world, std::chrono::milliseconds timeout);

}  // namespace rankcheck::impl
