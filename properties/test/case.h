// Internal. A case of the kind `test`: a value for each of the inputs that the test declares.
#pragma once

#include <rankcheck/properties/test/inputs.h>

namespace rankcheck::properties {

constexpr int64_t kMaxTestRows = 1 << 14;

struct TestCase {
  int64_t world = 2;
  harness::Ints rows;  // for each rank; empty if the test takes none
  // How the elements of generated tensors are drawn: as round numbers, as any, with many ties,
  // zeros and bounds, or all on one side of the middle, which is zero without bounds.
  enum Values { kRound, kGeneral, kTied, kLow, kHigh } values = kRound;
  int64_t seed = 0;  // of those elements, and of the ranks' generators
  // By name. A tensor that is absent is generated; one that is here is whole, as one process gets
  // it.
  harness::Json inputs = harness::Json::object();

  static const harness::Names& value_names();
  static TestCase read(const harness::Json& data);
  harness::Json write() const;
  std::string describe() const;

  // Why it is no case of this test; empty if it is one. The functions below need that.
  std::string misfit(const TestTerms& terms) const;

  int64_t whole_batch() const;
  harness::Ints shape_of(const TestInput& input) const;
  harness::Array tensor(const TestInput& input) const;
  harness::Arrays ranks_parts(const TestInput& input, const harness::Array& whole) const;
  // With no tensor left to be generated.
  TestCase spelled_out(const TestTerms& terms) const;
};

}  // namespace rankcheck::properties
