#include <gmock/gmock.h>
#include <rankcheck/harness/search/known.h>
#include <rankcheck/harness/search/verdict.h>

namespace rankcheck::harness {
namespace {

using testing::Contains;
using testing::HasSubstr;

PropertyReport passing(const char* name) { return {name, Status::kHeld, 100}; }

PropertyReport failing(const char* name, const char* summary = "rows [0, 1]") {
  return {name, Status::kFailed, 100, "it is wrong", Finding{.summary = summary}};
}

PropertyReport consequence(const char* name) {
  return {name, Status::kConsequence, 100,
          "broken by a fault that is reported under another property"};
}

Report judged(const std::vector<KnownFailure>& known, std::vector<PropertyReport> properties,
              const char* stopped = "") {
  Report report{.properties = std::move(properties), .stopped = stopped};
  apply_known(known, report);
  return report;
}

TEST(Known, LetsItsFaultStand) {
  const Report report = judged({{"completes", "why"}}, {failing("completes"), passing("values")});
  EXPECT_EQ(verdict_of(report), Verdict::kPass);
  EXPECT_EQ(report.properties[0].known, "why");
  EXPECT_THAT(report.properties[0].finding->hints, Contains(HasSubstr("\"rows [0, 1]\"")));
}

TEST(Known, HidesNoFaultOfAnotherProperty) {
  EXPECT_EQ(verdict_of(judged({{"completes", "why"}}, {failing("completes"), failing("values")})),
            Verdict::kFail);
}

TEST(Known, HidesNoSecondFaultOfItsProperty) {
  const std::vector<PropertyReport> two = {failing("values"), failing("values", "int8")};
  const Report report = judged({{"values", "why"}}, two);
  EXPECT_EQ(verdict_of(report), Verdict::kFail);
  EXPECT_THAT(report.properties[1].finding->hints, Contains(HasSubstr("this is another")));

  const Report both = judged({{"values", "any"}, {"values", "empty", "[0, 1]"}}, two);
  EXPECT_EQ(verdict_of(both), Verdict::kPass);
  EXPECT_EQ(both.properties[0].known, "empty");
  EXPECT_EQ(both.properties[1].known, "any");
}

TEST(Known, HidesNoFaultThatTakesItsPlace) {
  EXPECT_EQ(verdict_of(judged({{"values", "why", "[0, 1]"}}, {failing("values", "int8")})),
            Verdict::kFail);
}

TEST(Known, HidesNothingElseThatItsCasesBreak) {
  const std::vector<PropertyReport> properties = {failing("values"), consequence("no-aliasing")};
  const Report report = judged({{"values", "why"}}, properties);
  EXPECT_EQ(verdict_of(report), Verdict::kFail);
  EXPECT_THAT(report.properties[1].message, HasSubstr("also = [\"no-aliasing\"]"));
  EXPECT_EQ(verdict_of(judged({{"values", "why", "", {"no-aliasing"}}}, properties)),
            Verdict::kPass);
  EXPECT_EQ(verdict_of(judged({{"values", "why"}, {"no-aliasing", "too"}}, properties)),
            Verdict::kPass);
}

TEST(Known, AlsoDoesNotCoverAFaultOfItsOwn) {
  EXPECT_EQ(verdict_of(judged({{"values", "why", "", {"no-aliasing"}}},
                              {failing("values"), failing("no-aliasing")})),
            Verdict::kFail);
}

TEST(Known, IsReportedOnceItStopsFailing) {
  const std::vector<PropertyReport> sound = {passing("completes"), passing("values")};
  const Report report = judged({{"values", "why"}}, sound);
  EXPECT_EQ(verdict_of(report), Verdict::kInconclusive);
  EXPECT_THAT(report.properties[1].message, HasSubstr("did not happen"));

  const Report flaky = judged({{.property = "values", .reason = "why", .flaky = true}}, sound);
  EXPECT_EQ(verdict_of(flaky), Verdict::kPass);
  EXPECT_THAT(flaky.warnings, Contains(HasSubstr("did not happen")));
}

TEST(Known, IsNoPassWhereItLeftNothingChecked) {
  EXPECT_EQ(verdict_of(judged({{"completes", "why"}}, {failing("completes"), {"values"}})),
            Verdict::kInconclusive);
  EXPECT_EQ(verdict_of(judged({{"completes", "why"}}, {failing("completes"), passing("values")},
                              "after 2 time-outs")),
            Verdict::kInconclusive);
}

}  // namespace
}  // namespace rankcheck::harness
