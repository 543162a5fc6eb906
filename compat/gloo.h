// Internal. Makes libtorch's Gloo backend, so that no other file needs Gloo's headers.
#pragma once

#include <chrono>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace rankcheck::compat {

// Blocks until all `world` ranks have joined. `interface` is a network interface such as "lo";
// when it is empty, GLOO_SOCKET_IFNAME or else the host's name decides.
c10::intrusive_ptr<c10d::Backend> make_gloo(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                            int world, std::chrono::milliseconds timeout,
                                            const std::string& interface);

}  // namespace rankcheck::compat
