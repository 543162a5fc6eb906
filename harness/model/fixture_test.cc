#include <gmock/gmock.h>
#include <rankcheck/harness/model/fixture.h>

namespace rankcheck::harness {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kCase = R"({"id": "a", "case": {"world": 1}, "expected": [{"x": 1}]})";

std::string with_cases(std::string_view cases) {
  return "{\"format\": 1, \"kind\": \"k\", \"origin\": \"golden\",\r\n\"cases\": [" +
         std::string(cases) + "]}";
}

TEST(FixtureFormat, KeepsResultsAndRefusals) {
  const Fixture before{"k",
                       "recording",
                       {{"torch", "2"}},
                       {{.id = "a",
                         .data = {{"world", 1}},
                         .expected = parse_json(R"([{"x": 1}, null])"),
                         .by_value = {"x"}},
                        {.id = "b", .data = {{"world", 2}}, .refused = "ValueError"}}};
  const Fixture after = parse_fixture(format_fixture(before));
  EXPECT_EQ(after.cases[0].expected, before.cases[0].expected);
  EXPECT_EQ(after.cases[0].by_value, Names{"x"});
  EXPECT_EQ(after.cases[1].refused, "ValueError");
}

TEST(FixtureFormat, ReadsAByteOrderMarkAndCrlf) {
  EXPECT_EQ(parse_fixture("\xEF\xBB\xBF" + with_cases(kCase)).cases[0].id, "a");
}

TEST(FixtureFormat, RefusesEveryPrefix) {
  const std::string whole = with_cases(kCase);
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THAT([&] { parse_fixture(whole.substr(0, length)); },
                ThrowsMessage<UsageError>(HasSubstr("line ")));
  }
}

TEST(FixtureFormat, RefusesWhatAParserWouldMisread) {
  std::string wide = "{";
  for (int key = 0; key < 1000; ++key) wide += "\"" + std::to_string(key) + "\": 0,";
  const std::string one(kCase);
  const std::pair<std::string, std::string> all[] = {
      {with_cases(one + R"(, {"case": {"world": 1, "world": 2}})"),
       "cases[1].case.world: this key is given twice"},
      {with_cases(R"({"expected": [[1, -0]]})"), "cases[0].expected[0][1]: -0 loses its sign"},
      {with_cases(one + "," + one), "cases[1]: an earlier case has the id 'a'"},
      {with_cases(R"({"id": "a", "case": {}})"), "either 'expected' or"},
      {with_cases(R"({"id": "a", "case": {}, "expected": [null]})"), "holds no results"},
      {with_cases(R"({"id": "a", "case": {}, "expected": [{}]})"), "an object of results"},
      {with_cases(one) + std::string(1, '\0') + "more", "line 2 holds a zero byte"},
      {std::string("\xFF\xFE{\0", 4), "UTF-16"},
      {wide, "may have 64 keys"},
      {std::string(100000, '['), "nested more than 64 deep"}};
  for (const auto& each : all) {
    EXPECT_THAT([&] { parse_fixture(each.first); },
                ThrowsMessage<UsageError>(HasSubstr(each.second)));
  }
}

}  // namespace
}  // namespace rankcheck::harness
