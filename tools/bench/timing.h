// The measuring loop that the C++ benchmark programs share, so that all peers are timed alike.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "plain_copy.h"

namespace rankcheck::bench {

enum Collective { kAllGather, kAllReduce, kReduceScatter, kAllToAll };
inline constexpr std::array kNames{"all_gather", "all_reduce", "reduce_scatter", "all_to_all"};

using Floats = std::span<float>;
using Call = std::function<void()>;

struct Peer {
  const char* name;
  size_t rank;
  size_t world;
  // A call that runs the collective on these buffers. all_reduce works in place, on the output.
  std::function<Call(Collective, Floats input, Floats output)> bind;
  // The largest of the ranks' values.
  std::function<double(double)> max;
};

// The median, over batches of about a millisecond, of the slowest rank's microseconds a call.
inline double median_microseconds(const Peer& peer, const Call& call, double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto batch = [&](int calls) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < calls; ++i) call();
    return peer.max(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  };
  int calls = 1;
  while (std::min(batch(calls), batch(calls)) < 1000) calls *= 2;
  std::vector<double> times;
  for (double spent = 0; spent < seconds * 1e6 || times.size() < 5; spent += times.back()) {
    times.push_back(batch(calls));
  }
  std::ranges::sort(times);
  return times[times.size() / 2] / calls;
}

inline float input_value(size_t rank, size_t i) { return static_cast<float>(i % 1021 + rank * 7); }

inline float due_value(Collective collective, const Peer& peer, size_t length, size_t i) {
  const size_t chunk = length / peer.world;
  if (collective == kAllGather) return input_value(i / length, i % length);
  if (collective == kAllToAll) return input_value(i / chunk, peer.rank * chunk + i % chunk);
  if (collective == kReduceScatter) i += peer.rank * chunk;
  float sum = 0;
  for (size_t rank = 0; rank < peer.world; ++rank) sum += input_value(rank, i);
  return sum;
}

inline void report(const Peer& peer, const char* call, size_t bytes, double time) {
  if (peer.rank == 0) std::printf("%s\t%s\t%zu\t%f\n", peer.name, call, bytes, time);
}

// Aligned as torch aligns its tensors.
inline auto allocate(size_t length) {
  void* memory = std::aligned_alloc(64, (length * sizeof(float) / 64 + 1) * 64);
  if (!memory) throw std::bad_alloc();
  return std::unique_ptr<float[], void (*)(void*)>(static_cast<float*>(memory), std::free);
}

// `arguments` are an empty folder, the seconds to spend on each figure, and sizes in bytes a rank.
// Rank 0 prints a line for each figure. Throws if a result is wrong.
inline void measure(const Peer& peer, std::span<char*> arguments) {
  const std::string folder = arguments[0];
  const double seconds = std::stod(arguments[1]);
  for (const char* argument : arguments.subspan(2)) {
    const size_t bytes = std::stoul(argument);
    const size_t length = bytes / sizeof(float) / peer.world * peer.world;
    const auto input_memory = allocate(length);
    const auto output_memory = allocate(length * peer.world);
    const Floats input(input_memory.get(), length);
    for (size_t i = 0; i < length; ++i) input[i] = input_value(peer.rank, i);

    for (const Collective collective : {kAllGather, kAllReduce, kReduceScatter, kAllToAll}) {
      const std::array lengths{length * peer.world, length, length / peer.world, length};
      const Floats output(output_memory.get(), lengths[collective]);
      const Call call = peer.bind(collective, input, output);
      std::ranges::fill(output, 0);
      const double time = median_microseconds(peer, call, seconds);

      std::ranges::fill(output, -1);
      if (collective == kAllReduce) std::ranges::copy(input, output.begin());
      call();
      for (size_t i = 0; i < output.size(); ++i) {
        if (output[i] != due_value(collective, peer, length, i)) {
          throw std::runtime_error(std::string(kNames[collective]) + " gave a wrong result");
        }
      }
      report(peer, kNames[collective], bytes, time);
    }
    // A peer that reads the other's input in place finds it in its own cache, unless it is new.
    const Call exchange = peer.bind(kAllToAll, input, {output_memory.get(), length});
    const Call anew = [&] {
      std::memset(input.data(), 0, input.size_bytes());
      exchange();
    };
    report(peer, "all_to_all of new data", bytes, median_microseconds(peer, anew, seconds));
    PlainCopy plain(folder + "/" + peer.name + argument, peer.rank, input.size_bytes());
    const Call swap = [&] { plain.swap(input.data(), output_memory.get()); };
    report(peer, "plain copy", bytes, median_microseconds(peer, swap, seconds));
    const Call copy = [&] { std::ranges::copy(input, output_memory.get()); };
    report(peer, "memcpy", bytes, median_microseconds(peer, copy, seconds));
  }
}

}  // namespace rankcheck::bench
