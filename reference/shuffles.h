// The orders in which a sampler can deal out 0 … size-1.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace rankcheck::reference {

// 0 … size-1, shuffled by seed + epoch. The order "python" is that of CPython's
// random.Random.shuffle, "torch" is that of torch.randperm, and "indexed" is a Feistel network.
// Throws std::invalid_argument for any other.
std::vector<int64_t> shuffled(std::string_view order, int64_t size, int64_t seed, int64_t epoch);

}  // namespace rankcheck::reference
