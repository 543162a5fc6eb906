// Internal. How the ranks of a group find out whether they share a host, and come to share memory.
#pragma once

#include <rankcheck/impl/shm/call.h>

#include <functional>
#include <memory>

namespace rankcheck::impl::shm {

// A key-value store that all ranks reach and that is empty at first. `get` waits for the key.
struct Directory {
  std::function<void(const std::string& key, const std::string& value)> set;
  std::function<std::string(const std::string& key)> get;
};

// Rank 0 listens on an abstract Unix socket with a random name, and passes the memory over it.
// So ranks share a host exactly if they share a kernel, a network namespace and a user. If they
// don't, all get null. If any rank cannot set up its part, all throw, saying why.
std::unique_ptr<Transport> join_on_one_host(const Directory& directory, size_t rank, size_t world,
                                            Timeout timeout);

}  // namespace rankcheck::impl::shm
