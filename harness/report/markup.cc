#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/report/markup.h>
#include <map>

namespace rankcheck::harness {

std::string escaped(std::string_view text) {
  static const std::map<char, const char*> entities = {
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}, {'\'', "&#39;"}};
  std::string markup;
  for (const char c : printable(text)) {
    const auto entity = entities.find(c);
    markup += entity == entities.end() ? std::string_view(&c, 1) : entity->second;
  }
  return markup;
}

}  // namespace rankcheck::harness
