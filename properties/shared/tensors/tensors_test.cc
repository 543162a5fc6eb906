#include <gmock/gmock.h>
#include <rankcheck/properties/shared/tensors/answer.h>
#include <rankcheck/properties/shared/tensors/view.h>

namespace rankcheck::properties {
namespace {

TEST(Views, HoldTheirValuesInEveryLayout) {
  const Array values = any_values({2, 3, 2}, Dtype::kFloat16, {Style::kWide});
  for (size_t layout = 0; layout < input_layouts().size(); ++layout) {
    EXPECT_TRUE(same_bits(read_view(make_view(values, static_cast<Layout>(layout))), values))
        << layout;
  }
}

TEST(Views, TellAChangeOfTheirValuesFromOneAroundThem) {
  const harness::Json view = make_view(any_values({2}, Dtype::kInt8, {}), Layout::kStrided);
  for (const size_t changed : {0, 1}) {
    reference::Bytes bytes = view["bytes"].get_binary();
    ++bytes[changed];
    EXPECT_EQ(surroundings_differ(view, bytes), changed == 1);
    EXPECT_EQ(same_bits(read_view(view, bytes), read_view(view)), changed == 1);
  }
}

TEST(Overlap, IsByBytesAndNotByExtent) {
  EXPECT_FALSE(overlap({100, 4, {3}, {2}}, {104, 4, {3}, {2}}));
  EXPECT_TRUE(overlap({100, 4, {3}, {2}}, {116, 4, {1}}));
  EXPECT_FALSE(overlap({100, 4, {0}}, {100, 4, {3}}));
}

// Saved cases may name their values by recipe, so these must never change.
TEST(Recipes, KeepTheirValues) {
  std::string all;
  for (const Style style : {Style::kPlain, Style::kWide, Style::kZeros, Style::kSpecial}) {
    const Recipe recipe{style, 7, 1, 2};
    all += harness::describe_values(any_values({3}, Dtype::kFloat32, recipe)) +
           harness::describe_values(summable_values({2}, Dtype::kInt32, recipe, 3)) +
           harness::describe_values(multipliable_values({2}, Dtype::kInt8, recipe, 3)) + "\n";
  }
  all += harness::describe_values(rounding_values({2}, Dtype::kFloat16, {Style::kRounding, 7}, 3));
  EXPECT_EQ(all,
            "[121, 122, 123][22, 41][2, 3]\n"
            "[7.751039, 3.3242924, 0.62020993][73304130, -498508562][1, 3]\n"
            "[7.751039, 3.3242924, 0][0, 0][1, 0]\n"
            "[-Infinity, NaN, 0.62020993][73304130, -498508562][1, 3]\n"
            "[-0.7036133, -1.3320312]");
}

}  // namespace
}  // namespace rankcheck::properties
