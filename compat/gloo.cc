#include <rankcheck/compat/gloo.h>

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

namespace rankcheck::compat {

c10::intrusive_ptr<c10d::Backend> make_gloo(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                            int world, std::chrono::milliseconds timeout,
                                            const std::string& interface) {
  using Gloo = c10d::ProcessGroupGloo;
  auto options =
      interface.empty() ? Gloo::Options::create_default(timeout) : Gloo::Options::create(timeout);
  if (!interface.empty()) options->devices.push_back(Gloo::createDeviceForInterface(interface));
  return c10::make_intrusive<Gloo>(store, rank, world, std::move(options));
}

}  // namespace rankcheck::compat
