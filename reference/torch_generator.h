// Internal. torch.randperm on a seeded CPU generator, without torch.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace rankcheck::reference {

// It is MT19937, seeded with the low 32 bits. Past 214 million values torch draws in another way,
// which is far beyond any table that is made here.
class TorchGenerator {
 public:
  explicit TorchGenerator(uint64_t seed) : engine_(static_cast<uint32_t>(seed)) {}

  // values[torch.randperm(len(values))]
  std::vector<int64_t> permuted(std::vector<int64_t> values) {
    for (size_t i = 0; i + 1 < values.size(); ++i) {
      std::swap(values[i], values[i + engine_() % (values.size() - i)]);
    }
    return values;
  }

 private:
  std::mt19937 engine_;
};

}  // namespace rankcheck::reference
