#include <gmock/gmock.h>
#include <rankcheck/harness/search/draw.h>
#include <rankcheck/properties/stratified/labels/labels.h>

namespace rankcheck::properties::stratified {
namespace {

using harness::Json;
using namespace std::string_literals;

struct File {
  std::string bytes;
  std::string column = "";
};

std::string npy(const std::string& type, const std::string& shape, const std::string& data) {
  const std::string header =
      "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + ", }\n";
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    for (const int shift : {big_endian ? 8 : 0, big_endian ? 0 : 8})
      bytes += static_cast<char>(unit >> shift);
  }
  return bytes;
}

// Each holds "café", "sea lion" and "café".
const File kWords[] = {
    {"café\nsea lion\ncafé"},
    {"\ufeffcafé \r\n\r\n sea lion\r\n  \r\ncafe\u0301\r\n"},
    {"caf\xe9\rsea lion\rcaf\xe9\r"},
    {utf16(u"\ufeffcafé\r\nsea lion\r\ncafé\r\n", false)},
    {utf16(u"café\nsea lion\ncafé\n", true)},
    {"My pets\nLabel\ncafé\nsea lion\ncafé\n"},
    {"# exported today\ncafé\nsea lion\ncafé\n"},
    {"café, sea lion, café\n"},
    {"id,label\n1,café\n2,sea lion\n3,café\n", "label"},
    {"id,label\n1,café\n2,sea lion\n3,café\n", "2"},
    {"1\tcafé\n2\tsea lion\n3\tcafé\n", "2"},
    {"sep=;\nid; Label ;w;\n1; café;0,5;\n;;;\n2;sea lion;1,5;\n3;café;2;\n", "label"},
    {"label,,\n,,\nid,label,x\n1,café,\n2,sea lion,\nid,label,x\n3,café,\n", "label"},
    {"```csv\n\"a\",\"Espèce\"\n\"x,\n\"\"y\"\"\",\"café\"\n2,sea lion\n3,café\n```\n",
     "ESPE\u0300CE"},
    {"path label\na.jpg  café\nb.jpg \"sea lion\"\nc.jpg\tcafé \n", "label"},
    {"\ufeff// pets\n[\"café\", \" sea lion\", \"cafe\\u0301\"]"},
    {R"({"n": 3, "y": ["café", "sea lion", "café"]})", "y"},
    {R"([{"y": "café", "x": 1}, {"y": "sea lion"}, {"y": "café"}])", "y"},
    {"{\"y\": \"café\"}\r\n{\"y\": \"sea lion\"}\r\n\r\n{\"y\": \"café\"}\r\n", "y"},
    {npy("|S8", "(3,)", "café\0\0\0sea lioncafé\0\0\0"s)},
};

// Each holds 1, -2 and 1.
const File kNumbers[] = {
    {"1\n-2\n1\n"},
    {"1 -2 1"},
    {"Experiment 4\nwhich digit\n1.0\n-2.000000e+00\n1\n"},
    {"a;b\nx;1,0\ny;-2,0\nz;1,0\n", "b"},
    {"[true, -2.0, 1]"},
    {npy("|i1", "(3,)", "\x01\xfe\x01")},
    {npy(">i2", "(3, 1)", "\0\x01\xff\xfe\0\x01"s)},
    {npy("<f2", "(3,)", "\0\x3c\0\xc0\0\x3c"s)},
    {npy("<f4", "(3,)", "\0\0\x80\x3f\0\0\0\xc0\0\0\x80\x3f"s)},
};

TEST(Labels, ReadTheSameInEveryForm) {
  for (const auto& [bytes, column] : kWords) {
    SCOPED_TRACE(bytes);
    EXPECT_EQ(read_labels(bytes, column), Json({"café", "sea lion", "café"}));
  }
  for (const auto& [bytes, column] : kNumbers) {
    SCOPED_TRACE(bytes);
    EXPECT_EQ(read_labels(bytes, column), Json({1, -2, 1}));
  }
  EXPECT_EQ(read_labels(npy("<U2", "(1,)", "\x31\xf4\x01\0\0\0\0\0"s), ""), Json::array({"🐱"}));
  EXPECT_EQ(read_labels(utf16(u"\ufeff🐱\n🐱", true), ""), Json::array({"🐱", "🐱"}));
}

TEST(Labels, RefusalsNameTheCause) {
  const std::pair<File, const char*> refused[] = {
      {{""}, "no labels"},
      {{"id,label\n", "label"}, "no labels"},
      {{"id,label\n1,a\n2,a\n"}, "--column, by name or by position from 1: id, label"},
      {{"id,label\n1,a\n", "lable"}, "did you mean 'label'"},
      {{"a,a\n1,2\n", "a"}, "several columns named 'a'"},
      {{"1,a\n", "0"}, "counted from 1"},
      {{"id,label\n1,a\n\n2,\n", "label"}, "line 4 has no label"},
      {{"id,label\n1,a,b\n", "label"}, "line 2 has 3 cells"},
      {{"id,label\n1,\"a\n2,b\n", "label"}, "line 2: a quote is never closed"},
      {{"0\n1\nNaN\n1\n"}, "line 3: the label is missing"},
      {{"species\ncat\ndog\ncat\ndog\n"}, "line 1: 'species' comes only once"},
      {{"[0, 1,]"}, "line 1, column 7"},
      {{"[0, null]"}, "index 1 is null"},
      {{"[[0], [1]]"}, "index 0 is [0]"},
      {{R"({"a": [0], "b": [1]})"}, "--column: a, b"},
      {{"PK\x03\x04"}, ".xlsx"},
      {{"abc\0"s}, "NUL"},
      {{npy("|O", "(1,)", "")}, "pickled"},
      {{npy("<c8", "(1,)", "")}, "dtype is '<c8'"},
      {{npy("|u1", "(2, 2)", "abcd")}, "shape is (2, 2)"},
      {{npy("<i8", "(2,)", "12345678")}, "cut off after 1 of 2"},
      {{npy("<f2", "(1,)", "\0\x7e"s)}, "index 0 is NaN"},
  };
  for (const auto& each : refused) {
    EXPECT_THAT([&] { read_labels(each.first.bytes, each.first.column); },
                testing::ThrowsMessage<harness::UsageError>(testing::HasSubstr(each.second)));
  }
}

TEST(Labels, DamagedFilesGiveLabelsOrAUsageError) {
  std::vector<File> files(std::begin(kWords), std::end(kWords));
  files.insert(files.end(), std::begin(kNumbers), std::end(kNumbers));
  harness::Draw draw(1);
  int read = 0;
  for (int attempt = 0; attempt < 20'000; ++attempt) {
    File file = draw.pick(files);
    for (int64_t edits = draw.uniform(1, 4); edits > 0; --edits) {
      const std::string other =
          draw.one_in(2) ? draw.pick(files).bytes : std::string(1, draw.uniform(0, 255));
      file.bytes.replace(draw.uniform(0, std::ssize(file.bytes)), draw.edgy(0, 40, 1),
                         other.substr(draw.uniform(0, std::ssize(other) - 1), draw.uniform(0, 3)));
    }
    try {
      // dump() throws for text that is not UTF-8.
      EXPECT_GT(read_labels(file.bytes, file.column).dump().size(), 2);
      ++read;
    } catch (const harness::UsageError& error) {
      EXPECT_STRNE(error.what(), "");
    }
  }
  EXPECT_GT(read, 2000);
}

}  // namespace
}  // namespace rankcheck::properties::stratified
