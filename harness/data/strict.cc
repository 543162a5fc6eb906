#include <fmt/format.h>
#include <rankcheck/harness/data/json.h>
#include <rankcheck/harness/data/text.h>

namespace rankcheck::harness {
namespace {

// Objects keep their order, so reading one takes time with the square of its keys.
constexpr size_t kMaxKeys = 64;
// Parsed, even an empty one takes hundreds of bytes. A valid file of the largest size has fewer.
constexpr int64_t kMaxObjects = 1'500'000;

class Inspector : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return value(); }
  bool boolean(bool /*value*/) override { return value(); }
  bool number_unsigned(uint64_t /*value*/) override { return value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return value(); }
  bool string(std::string& /*value*/) override { return value(); }
  bool binary(Json::binary_t& /*value*/) override { return value(); }
  // Only a number with a minus sign comes here.
  bool number_integer(int64_t number) override {
    if (number == 0) refuse("-0 loses its sign in most parsers; write 0, or \"-0\" in quotes");
    return value();
  }

  bool start_object(size_t /*size*/) override {
    if (++objects_ > kMaxObjects) refuse("a file may have " + counted(kMaxObjects, "object"));
    return enter();
  }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    Names& keys = levels_.back().keys;
    const bool repeated = contains(keys, name);
    keys.push_back(name);
    if (repeated) refuse("this key is given twice");
    if (keys.size() > kMaxKeys) refuse(fmt::format("an object may have {} keys", kMaxKeys));
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  struct Nesting {
    Names keys;
    size_t index = 0;
  };

  bool enter() {
    levels_.emplace_back();
    return levels_.size() <= kMaxNesting;
  }
  bool leave() {
    levels_.pop_back();
    return value();
  }
  bool value() {
    if (!levels_.empty()) ++levels_.back().index;
    return true;
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    std::string place;
    for (const Nesting& level : levels_) {
      place += level.keys.empty() ? fmt::format("[{}]", level.index)
                                  : (place.empty() ? "" : ".") + excerpt(level.keys.back(), 40);
    }
    throw UsageError(place.empty() ? cause : place + ": " + cause);
  }

  std::vector<Nesting> levels_;
  int64_t objects_ = 0;
};

}  // namespace

void require_unambiguous(std::string_view text) {
  require_utf8(text);
  Inspector inspector;
  Json::sax_parse(text, &inspector);
}

}  // namespace rankcheck::harness
