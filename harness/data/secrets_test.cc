#include <gtest/gtest.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/data/text.h>

namespace rankcheck::harness {
namespace {

TEST(Secrets, AreKnownByAWholeWordOfTheirName) {
  int number = 0;
  const auto is_masked = [&](const char* name) {
    const std::string value = "value-of-name-" + std::to_string(100 + number++);
    note_secret(name, value);
    return masked(value) == "***";
  };
  for (const char* name :
       {"HF_TOKEN", "--api-key", "apiKey", "APIKey", "db.password2", "secret", "PGPASSWORD"})
    EXPECT_TRUE(is_masked(name)) << name;
  for (const char* name : {"--tokenizer", "max_tokens", "MONKEY", "--keyword", ""})
    EXPECT_FALSE(is_masked(name)) << name;
}

TEST(Secrets, AreNotShortAndNoNumberAndNoPath) {
  for (const char* value : {"seven77", "ééééééé", "123456789", "1.5e-00007", "/proc/self"}) {
    note_secret("key", value);
    EXPECT_EQ(masked(value), value);
  }
  note_secret("key", "0xdeadbeef12");
  EXPECT_EQ(masked("0xdeadbeef12"), "***");
}

TEST(Secrets, AreFoundInEveryFormOfArgument) {
  note_secrets_in_words({"--hf-token", "first-secret",
                         "--key=second-secret==", "+a.key=third-secret",
                         "--set=a.key=fourth-secret", R"({"a": {"token": "fifth-secret"}})",
                         "--use-token", "--no-secret-at-all", "plain-argument"});
  EXPECT_EQ(masked("first-secret second-secret== third-secret fourth-secret fifth-secret"),
            "*** *** *** *** ***");
  EXPECT_EQ(masked("--no-secret-at-all"), "--no-secret-at-all");
}

TEST(Secrets, AreFoundWhereAShellPrintsItsAssignments) {
  EXPECT_EQ(masked("+ echo sixth-secret\n+ export HF_TOKEN=sixth-secret\n+ A_KEY='a long one' b"),
            "+ echo ***\n+ export HF_TOKEN=***\n+ A_KEY='***' b");
  for (const char* text :
       {"TOKENIZER=gpt2-medium", "KEY=$(cat_the_file)", "sort(key=operator.neg)"})
    EXPECT_EQ(masked(text), text);
}

TEST(Secrets, DoNotShowWhenTextIsCutOrQuoted) {
  const std::string secret = "it's a\\b \"long\"\none";
  note_secret("password", secret);
  EXPECT_EQ(excerpt("is " + secret + " or not", 9), "is *** or...");
  EXPECT_EQ(shell_word(secret), "'***'");
  EXPECT_EQ(printable(to_text(secret)), "\"***\"");
}

}  // namespace
}  // namespace rankcheck::harness
