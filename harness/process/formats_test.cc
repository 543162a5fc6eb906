// Round trips through our own formats, and what they refuse.
#include <gmock/gmock.h>
#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/model/fixture.h>
#include <rankcheck/harness/process/channel.h>
#include <rapidcheck/gtest.h>

namespace rankcheck::harness {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Array arbitrary_tensor() {
  const Dtype dtype = dtype_named(*rc::gen::elementOf(dtype_names()));
  const Ints shape = {*rc::gen::inRange(0, 4), *rc::gen::inRange(1, 4)};
  reference::Bytes bytes(count_of(shape) * size_of(dtype));
  for (uint8_t& each : bytes) {
    // 0xFF and 0x80 make NaNs, -0 and the extremes.
    const int byte = *rc::gen::oneOf(rc::gen::element(0, 0x80, 0xFF),
                                     rc::gen::resize(100, rc::gen::inRange(0, 256)));
    each = dtype == Dtype::kBool ? byte % 2 : byte;
  }
  return {dtype, shape, bytes};
}

RC_GTEST_PROP(TensorText, KeepsEveryBit, ()) {
  const Array tensor = arbitrary_tensor();
  RC_ASSERT(same_bits(to_array(parse_json(to_readable_text(with_data(tensor)))), tensor));
}

RC_GTEST_PROP(Messages, SurviveAnySplit, ()) {
  const Json message = {
      {"type", "x"},
      {"text", *rc::gen::container<std::string>(rc::gen::inRange<char>(1, 127))},
      {"numbers",
       {*rc::gen::arbitrary<int64_t>(), INT64_MIN, UINT64_MAX, INT32_MIN, 1LL << 31, -0.5}},
      {"rest", {nullptr, true, false, Json::object(), Json::array(), "\xc3\xa9"}},
      {"tensors", {with_bytes(arbitrary_tensor()), with_bytes(arbitrary_tensor())}}};
  const std::string bytes = encode_message(message) + encode_message(message);
  const auto step = *rc::gen::inRange<size_t>(1, 200);
  MessageReader reader;
  int count = 0;
  for (size_t at = 0; at < bytes.size(); at += step) {
    reader.feed(std::string_view(bytes).substr(at, step));
    for (; const auto received = reader.next(); ++count)
      RC_ASSERT(to_text(*received) == to_text(message));
  }
  RC_ASSERT(count == 2);
}

RC_GTEST_PROP(Fixtures, ReadBackAsWritten, ()) {
  const auto words = rc::gen::container<std::string>(rc::gen::inRange<char>(1, 127));
  const Fixture fixture{"gather",
                        "counterexample",
                        {{"torch", *words}},
                        {{"case " + *words,
                          *words,
                          {{"rows", *words}},
                          {{"world", 2}, {"inputs", {with_data(arbitrary_tensor())}}}}}};
  const std::string text = format_fixture(fixture);
  RC_ASSERT(format_fixture(parse_fixture(text)) == text);
}

TEST(Messages, ThatBreakTheProtocolAreQuoted) {
  Packer deep;
  for (int depth = 0; depth < 100000; ++depth) deep.list(1);
  for (const std::string& sent :
       {std::string("hello\n"), encode_message(Json::array({1})),
        encode_message(Packer().open_object().text("type")), encode_message(deep.integer(0)),
        encode_message(Packer().open_object().integer(1)),
        encode_message(Packer().list(1U << 30))}) {
    MessageReader reader;
    reader.feed(sent);
    EXPECT_THROW(reader.next(), ProtocolError) << sent;
  }
  MessageReader reader;
  reader.feed("\xff\xff\xff\x7f");
  EXPECT_THAT([&] { reader.next(); }, ThrowsMessage<ProtocolError>(HasSubstr("limit of 256 MiB")));
}

TEST(Messages, HoldOnlyValidText) {
  EXPECT_EQ(Unpacker(Packer().text("a\xff").written()).json(), "a\xef\xbf\xbd");
}

TEST(TensorText, RefusesWhatDoesNotFit) {
  const auto reading = [](const char* text) { return [=] { to_array(parse_json(text)); }; };
  EXPECT_THAT(reading(R"({"dtype":"int8","shape":[1],"data":[200]})"),
              ThrowsMessage<UsageError>(HasSubstr("data[0] is 200")));
  EXPECT_THAT(reading(R"({"dtype":"int8","shape":[2],"data":[1]})"),
              ThrowsMessage<UsageError>(HasSubstr("holds 2 elements")));
  EXPECT_THAT(reading(R"({"dtype":"flaot32","shape":[],"data":[1]})"),
              ThrowsMessage<UsageError>(HasSubstr("did you mean 'float32'")));
  EXPECT_THAT(reading(R"({"dtype":"int8","shape":[99999,99999],"data":[]})"),
              ThrowsMessage<UsageError>(HasSubstr("limit")));
}

TEST(Json, RefusesDeepNesting) {
  EXPECT_THAT([] { parse_json(std::string(100000, '[')); },
              ThrowsMessage<UsageError>(HasSubstr("nested")));
}

TEST(Reports, KeepASubjectsTextAsText) {
  EXPECT_EQ(printable("a\x1b[2J\xff\xc2\x9b\n"), "a\\x1b[2J\xef\xbf\xbd\\x9b\n");
  EXPECT_EQ(shell_word("a b';$(x)"), R"('a b'\'';$(x)')");
}

}  // namespace
}  // namespace rankcheck::harness
