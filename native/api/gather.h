// Checks a C++ gather:
//
//   TEST(MyGather, IsRight) {
//     const auto result = rankcheck::check_gather(my_gather, {.contract = {{"gradient", "sum"}}});
//     EXPECT_TRUE(result.passed()) << result;
//   }
#pragma once

#include <rankcheck/properties/check.h>
#include <rankcheck/properties/tensor_function.h>

namespace rankcheck {

Result check_gather(RankFunction gather, const Options& options = {});

}  // namespace rankcheck
