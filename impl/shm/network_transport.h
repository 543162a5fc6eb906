// Internal. Collectives for ranks on several hosts, over another backend's send and receive.
#pragma once

#include <rankcheck/impl/shm/call.h>

#include <atomic>
#include <functional>

namespace rankcheck::impl::shm {

// Gloo only moves the bytes. The checks and the reductions are the same as on one host, so a
// program gets the same errors and the same bits wherever its ranks are placed.
class NetworkTransport final : public Transport {
 public:
  // Sends send[d] to each other rank d, receives receive[s] from each other rank s, and waits for
  // it all. Empty pieces are skipped.
  using Swap = std::function<void(std::span<const Bytes> send, std::span<const Bytes> receive,
                                  Timeout timeout)>;

  NetworkTransport(Swap swap, size_t rank, size_t world)
      : swap_(std::move(swap)), rank_(rank), world_(world) {}

  void run(const Call& call, Timeout timeout) override;
  void abort() override { broken_ = true; }

 private:
  void swap(std::span<const Bytes> send, std::span<const Bytes> receive, Timeout timeout);
  size_t agree_on(const Call& call, Timeout timeout);
  void reduce(std::span<const Bytes> send, Bytes result, Kernel kernel, size_t longest,
              Timeout timeout);

  Swap swap_;
  const size_t rank_;
  const size_t world_;
  std::vector<std::byte> arrivals_;
  std::atomic<bool> broken_ = false;
};

}  // namespace rankcheck::impl::shm
