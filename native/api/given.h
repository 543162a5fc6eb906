// Your own property of C++ code, in a GoogleTest case:
//
//   TEST(MyMean, IsThatOfOneProcess) {
//     const auto result = rankcheck::given(
//         {{"x", rankcheck::rows({"width"})}, {"width", rankcheck::integers(1, 4)}},
//         [](const rankcheck::Inputs& inputs, const rankcheck::Group& group) {
//           rankcheck::same_as_one_process(my_mean(inputs.at("x").toTensor(), group));
//         });
//     EXPECT_TRUE(result.passed()) << result;
//   }
//
// The body runs on every rank, and on one rank with all the data. It fails if it throws, or if one
// of GoogleTest's assertions fails in it. docs/tests.md describes the inputs and the assertions.
#pragma once

#include <gtest/gtest-spi.h>
#include <rankcheck/properties/given_parts.h>

namespace rankcheck {

// Saved counterexamples run first. With no `options.cases` it tries 100.
[[nodiscard]] inline Result given(const Declared& inputs, const Body& body,
                                  const Options& options = {}) {
  // A rank is another process, whose failures GoogleTest would never hear of.
  const auto throwing = [body](const Inputs& drawn, const Group& group) {
    testing::TestPartResultArray results;
    {
      const testing::ScopedFakeTestPartResultReporter catching(&results);
      body(drawn, group);
    }
    for (int index = 0; index < results.size(); ++index) {
      const testing::TestPartResult& part = results.GetTestPartResult(index);
      if (!part.failed()) continue;
      throw std::runtime_error(testing::PrintToString(part));
    }
  };
  return internal::check_given(inputs, throwing, options);
}

}  // namespace rankcheck
