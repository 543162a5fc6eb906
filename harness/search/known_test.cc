#include <gmock/gmock.h>
#include <rankcheck/harness/search/known.h>

namespace rankcheck::tools {
namespace {

using namespace harness;
using testing::Contains;
using testing::HasSubstr;

PropertyReport passing(const char* name) { return {name, Verdict::kPass, 100}; }

PropertyReport failing(const char* name, const char* summary = "rows [0, 1]") {
  return {name, Verdict::kFail, 100, "it is wrong", Finding{.summary = summary}};
}

PropertyReport consequence(const char* name) {
  return {name, Verdict::kSkipped, 100,
          "broken by a fault that is reported under another property"};
}

Report judged(const std::vector<KnownFailure>& known, std::vector<PropertyReport> properties,
              const char* stopped = "") {
  const bool failed = std::ranges::count(properties, Verdict::kFail, &PropertyReport::verdict) > 0;
  Report report{.verdict = failed ? Verdict::kFail : Verdict::kPass,
                .properties = std::move(properties),
                .stopped = stopped};
  apply_known(known, report);
  return report;
}

TEST(Known, LetsItsFaultStand) {
  const Report report = judged({{"completes", "why"}}, {failing("completes"), passing("values")});
  EXPECT_EQ(report.verdict, Verdict::kPass);
  EXPECT_EQ(report.properties[0].known, "why");
  EXPECT_THAT(report.properties[0].finding->hints, Contains(HasSubstr("\"rows [0, 1]\"")));
}

TEST(Known, HidesNoFaultOfAnotherProperty) {
  EXPECT_EQ(judged({{"completes", "why"}}, {failing("completes"), failing("values")}).verdict,
            Verdict::kFail);
}

TEST(Known, HidesNoSecondFaultOfItsProperty) {
  const std::vector<PropertyReport> two = {failing("values"), failing("values", "int8")};
  const Report report = judged({{"values", "why"}}, two);
  EXPECT_EQ(report.verdict, Verdict::kFail);
  EXPECT_THAT(report.properties[1].finding->hints, Contains(HasSubstr("this is another")));

  const Report both = judged({{"values", "any"}, {"values", "empty", "[0, 1]"}}, two);
  EXPECT_EQ(both.verdict, Verdict::kPass);
  EXPECT_EQ(both.properties[0].known, "empty");
  EXPECT_EQ(both.properties[1].known, "any");
}

TEST(Known, HidesNoFaultThatTakesItsPlace) {
  EXPECT_EQ(judged({{"values", "why", "[0, 1]"}}, {failing("values", "int8")}).verdict,
            Verdict::kFail);
}

TEST(Known, HidesNothingElseThatItsCasesBreak) {
  const std::vector<PropertyReport> properties = {failing("values"), consequence("no-aliasing")};
  const Report report = judged({{"values", "why"}}, properties);
  EXPECT_EQ(report.verdict, Verdict::kFail);
  EXPECT_THAT(report.properties[1].message, HasSubstr("also = [\"no-aliasing\"]"));
  EXPECT_EQ(judged({{"values", "why", "", {"no-aliasing"}}}, properties).verdict, Verdict::kPass);
  EXPECT_EQ(judged({{"values", "why"}, {"no-aliasing", "too"}}, properties).verdict,
            Verdict::kPass);
}

TEST(Known, AlsoDoesNotCoverAFaultOfItsOwn) {
  EXPECT_EQ(
      judged({{"values", "why", "", {"no-aliasing"}}}, {failing("values"), failing("no-aliasing")})
          .verdict,
      Verdict::kFail);
}

TEST(Known, IsReportedOnceItStopsFailing) {
  const std::vector<PropertyReport> sound = {passing("completes"), passing("values")};
  const Report report = judged({{"values", "why"}}, sound);
  EXPECT_EQ(report.verdict, Verdict::kInconclusive);
  EXPECT_THAT(report.properties[1].message, HasSubstr("did not happen"));

  const Report flaky = judged({{.property = "values", .reason = "why", .flaky = true}}, sound);
  EXPECT_EQ(flaky.verdict, Verdict::kPass);
  EXPECT_THAT(flaky.warnings, Contains(HasSubstr("did not happen")));
}

TEST(Known, IsNoPassWhereItLeftNothingChecked) {
  EXPECT_EQ(judged({{"completes", "why"}}, {failing("completes"), {"values"}}).verdict,
            Verdict::kInconclusive);
  EXPECT_EQ(
      judged({{"completes", "why"}}, {failing("completes"), passing("values")}, "after 2 time-outs")
          .verdict,
      Verdict::kInconclusive);
}

}  // namespace
}  // namespace rankcheck::tools
